"""Every project in cases.txt, edited in every marked way, in fresh processes."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
EDIT = re.compile(r"[«‹]([^¦]*)¦([^»›]*)[»›]")  # noqa: RUF001
CASES = dict(
    case.split("\n", 1) for case in (HERE / "cases.txt").read_text("utf-8").split("\n=== ")[1:]
)


def counts(edit):
    return edit[0].startswith("«")


def write(folder, text, edit=None):
    def choose(match):
        is_chosen = edit and (match.span() == edit.span() if counts(edit) else match[0] == edit[0])
        return match[2 if is_chosen else 1].replace("⏎", "\n")

    for file in re.split(r"^--- ", "main.py\n" + EDIT.sub(choose, text), flags=re.MULTILINE):
        name, _, source = file.partition("\n")
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source + "\n")
    return str(folder)


def probe(mode, paths, seed):
    done = subprocess.run(
        [sys.executable, "-B", HERE / "probe.py", mode, *paths],
        env=os.environ | {"PYTHONHASHSEED": str(seed)},
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    root = tmp_path_factory.mktemp("cases")
    originals, copies = {}, {}
    for number, (title, text) in enumerate(CASES.items()):
        originals[title] = write(root / f"{number}", text)
        for index, edit in enumerate([None, *EDIT.finditer(text)]):
            copies[title, index] = write(root / f"{number}-{index}", text, edit)
    first = probe("pack", originals.values(), seed=1)
    second = probe("plain", copies.values(), seed=2)
    worker = probe("work", [f"{path}.parcel" for path in originals.values()], seed=3)
    return (
        {title: first[path] for title, path in originals.items()}
        | {key: second[path] for key, path in copies.items()}
        | {(title, "worker"): worker[f"{path}.parcel"] for title, path in originals.items()}
    )


def outcome(outcomes, key):
    assert "error" not in outcomes[key], outcomes[key]["error"]
    return outcomes[key]


@pytest.mark.parametrize("title", CASES)
def test_digest_is_the_same_in_another_process_and_after_a_call(outcomes, title):
    first, second = outcome(outcomes, title), outcome(outcomes, (title, 0))
    assert first["digest"] == first["after"] == second["digest"] == second["after"]


@pytest.mark.parametrize("title", CASES)
def test_digest_changes_with_exactly_the_edits_that_matter(outcomes, title):
    original = outcome(outcomes, (title, 0))["digest"]
    wrong = [
        (index, edit[0])
        for index, edit in enumerate(EDIT.finditer(CASES[title]), 1)
        if (outcome(outcomes, (title, index))["digest"] != original) != counts(edit)
    ]
    assert wrong == []


@pytest.mark.parametrize("title", CASES)
def test_a_worker_without_the_project_gives_the_same_result(outcomes, title):
    assert outcome(outcomes, (title, "worker"))["result"] == outcome(outcomes, title)["result"]
