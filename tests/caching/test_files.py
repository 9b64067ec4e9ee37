"""Files as arguments, files that calls open on their own, and files that they return."""

import functools
import os
import shutil
import time
from pathlib import Path

import pytest

import orca_core as orca
from orca_core.model import digests, locations

CALLS = []


@pytest.fixture(autouse=True)
def _files():
    CALLS.clear()
    write({"data/a/1.txt": "one", "data/a/2.txt": "two!", "data/b/1.txt": "three"})


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def run(function, source=None, **options):
    """The results, and the calls that they took."""
    CALLS.clear()
    with orca.Pipeline("lab", store=".orca"):
        rows = source() if source else orca.FileSource("data", "{subject}/{day:int}.txt")
        stream = orca.function_pod(output_keys="out")(function).pod(rows, **options)
    return stream.column("out"), sorted(CALLS)


def names():
    return orca.ListSource(["a", "b"], "name")


def length(file: orca.File) -> int:
    CALLS.append(file.read_text())
    return len(file.read_text())


def test_a_file_is_keyed_by_its_content():
    assert run(length) == ([3, 5, 4], ["one", "three", "two!"])
    os.utime("data/a/1.txt", (1, 1))
    os.rename("data/b/1.txt", "data/b/9.txt")
    assert run(length) == ([3, 4, 5], [])
    before = os.stat("data/a/2.txt")
    write({"data/a/2.txt": "2..."})
    os.utime("data/a/2.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert run(length) == ([3, 4, 5], ["2..."])


@pytest.mark.parametrize("size", [10, 5 << 20])
def test_a_later_process_does_not_read_an_unchanged_file(monkeypatch, size):
    write({"data/a/1.txt": "x" * size})
    time.sleep(0.05)
    run(length)
    digests._vouched.clear()
    monkeypatch.setattr(locations, "open_binary", None)
    assert run(length) == ([size, 5, 4], [])


def test_a_stamp_does_not_vouch_for_a_file_that_was_just_written(monkeypatch):
    path = os.path.abspath("data/a/1.txt")
    monkeypatch.setattr(digests.time, "time_ns", lambda: os.stat(path).st_ctime_ns)
    assert digests.digest_of(path) and path not in digests._vouched


def test_paths_given_as_text_or_objects_are_files():
    def size(path: Path) -> int:
        CALLS.append(path.name)
        return len(path.read_text())

    for kind in (str, Path):
        write({"data/a/1.txt": f"{kind}"})

        def source(kind=kind):
            return orca.ListSource([kind("data/a/1.txt")], "path")

        assert run(size, source) == ([len(f"{kind}")], ["1.txt"])
        assert run(size, source) == ([len(f"{kind}")], [])
        write({"data/a/1.txt": "z" * (1 + (kind is Path))})
        assert run(size, source) == ([1 + (kind is Path)], ["1.txt"])


def test_a_file_constant_is_keyed_by_its_content():
    def plus(name: str, extra: Path) -> str:
        CALLS.append(name)
        return name + extra.read_text()

    for text, calls in [("1", ["a", "b"]), ("1", []), ("2", ["a", "b"])]:
        write({"extra": text})
        assert run(plus, names, params={"extra": Path("extra")}) == (
            [f"a{text}", f"b{text}"],
            calls,
        )


def test_a_folder_is_keyed_by_its_names_and_files():
    def count(file: orca.Directory) -> int:
        CALLS.append(file.name)
        return sum(len(path.read_text()) for path in file.glob("**/*.txt"))

    def folders():
        return orca.FileSource("data", "{subject}/")

    assert run(count, folders) == ([7, 5], ["a", "b"])
    write({"data/b/deep/2.txt": "x"})
    assert run(count, folders) == ([7, 6], ["b"])


def undeclared(name: str) -> str:
    CALLS.append(name)
    try:
        return Path(f"{name}.cfg").read_text()
    except FileNotFoundError:
        return "default"


def test_a_file_that_a_call_opened_counts_for_that_row_alone():
    write({"a.cfg": "1"})
    assert run(undeclared, names) == (["1", "default"], ["a", "b"])
    write({"b.cfg": "2"})
    assert run(undeclared, names) == (["1", "2"], ["b"])
    write({"a.cfg": "3"})
    assert run(undeclared, names) == (["3", "2"], ["a"])
    write({"a.cfg": "1"})
    assert run(undeclared, names) == (["1", "2"], [])


def test_a_copy_of_the_project_looks_at_its_own_files(monkeypatch):
    write({"one/a.cfg": "1"})
    monkeypatch.chdir("one")
    run(undeclared, names)
    shutil.copytree(".", "../two")
    monkeypatch.chdir("../two")
    assert run(undeclared, names) == (["1", "default"], [])
    write({"a.cfg": "2"})
    assert run(undeclared, names) == (["2", "default"], ["a"])
    shutil.copytree("../one", "../three", ignore=shutil.ignore_patterns("a.cfg"))
    monkeypatch.chdir("../three")
    assert run(undeclared, names) == (["default", "default"], ["a"])


@pytest.mark.parametrize("keeper", ["resource", "cache"])
def test_a_file_that_is_read_once_and_kept_counts_for_every_row(keeper):
    def load():
        return Path("model").read_text()

    model = orca.resource(load) if keeper == "resource" else functools.cache(load)

    def predict(name: str) -> str:
        CALLS.append(name)
        return name + model()

    for text, calls in [("1", ["a", "b"]), ("1", []), ("2", ["a", "b"])]:
        write({"model": text})
        assert run(predict, names) == ([f"a{text}", f"b{text}"], calls)


def draw(name: str) -> orca.File:
    CALLS.append(name)
    (path := orca.output_dir() / "figure.txt").write_text(name * 2)
    if name == "bad":
        raise ValueError("after writing")
    return orca.File(path)


def test_a_returned_file_that_is_lost_or_altered_is_made_again():
    (a, b), _ = run(draw, names)
    assert Path(a).is_relative_to(Path(".orca").absolute())
    assert run(draw, names) == ([a, b], [])
    os.remove(a)
    Path(b).write_text("tampered")
    files, calls = run(draw, names)
    assert [file.read_text() for file in files] == ["aa", "bb"] and calls == ["a", "b"]


def test_a_failed_call_leaves_no_folder():
    with pytest.raises(orca.RowsFailedError):
        run(draw, lambda: orca.ListSource(["a", "bad"], "name"))
    assert [path.read_text() for path in Path(".orca/files").rglob("*.txt")] == ["aa"]


def test_a_file_that_changes_under_its_call_gives_no_result():
    def meddle(file: orca.File) -> int:
        Path(file).write_text(file.read_text() + "!")
        return 1

    with pytest.raises(orca.RowsFailedError, match="changed while the run used it"):
        run(meddle)


def test_export_keeps_tags_inside_the_folder():
    rows = orca.DictSource([{"s": s, "name": "n"} for s in ["..", "a/b", "é"]], "s")
    stream = orca.function_pod(draw).pod(rows)
    written = stream.export("figs/{s}/figure.txt")
    assert [path.parent.name for path in written] == ["%2E%2E", "a%2Fb", "é"]
    assert {path.read_text() for path in written} == {"nn"}
    with pytest.raises(orca.InputValidationError, match="several rows one path"):
        stream.export("figs/all.txt")


def sidecar(file: orca.File) -> str:
    return Path(file).with_suffix(".json").read_text()


def per_folder(file: orca.File) -> str:
    return (Path(file).parent / "site.json").read_text()


def test_a_renamed_file_gets_its_new_neighbour():
    write(
        {"data/a/1.json": "a1", "data/a/2.json": "a2", "data/b/1.json": "b1", "data/b/2.json": "b2"}
    )
    assert run(sidecar)[0] == ["a1", "b1", "a2"]
    os.rename("data/b/1.txt", "data/b/2.txt")
    assert run(sidecar)[0] == ["a1", "a2", "b2"]


PLACED = {
    "stem": (lambda file: file.stem, "9"),
    "parent": (lambda file: Path(file).parent.name, "c"),
    "dirname": (lambda file: os.path.dirname(file)[-1], "c"),
    "split": (lambda file: str(file).split("/")[-2], "c"),
    "returned": (lambda file: f"{file}", "data/c/9.txt"),
    "neighbour": (per_folder, "c"),
    "neighbour by text": (lambda file: Path(f"{file}"[:-5] + "site.json").read_text(), "c"),
}


@pytest.mark.parametrize("kind", PLACED)
def test_a_moved_file_is_recomputed_if_the_call_looked_at_its_path(kind):
    look, expected = PLACED[kind]

    def placed(file: orca.File) -> str:
        return look(file)

    write({f"data/{name}/site.json": name for name in "abc"})
    before = run(placed)[0]
    os.rename("data/b/1.txt", "data/c/9.txt")
    first, second, moved = run(placed)[0]
    assert [first, second] == before[::2] and moved.endswith(expected)


@pytest.mark.parametrize(
    ("function", "expected"),
    [(sidecar, ["a/1", "b/1", "a/2"]), (per_folder, ["a/site", "b/site", "a/site"])],
)
def test_equal_files_get_their_own_neighbours(function, expected):
    write({f"data/{name}.json": name for name in ["a/1", "a/2", "b/1", "a/site", "b/site"]})
    write({"data/b/1.txt": "one"})
    assert run(function)[0] == expected


def test_a_folder_does_not_count_for_code_that_reads_only_the_name():
    def named(file: orca.File) -> str:
        CALLS.append(file.name)
        return file.name

    run(named)
    os.rename("data/b", "data/c")
    assert run(named) == (["1.txt", "1.txt", "2.txt"], [])


def test_equal_files_are_refused_if_the_code_hides_that_their_neighbours_differ():
    def function(file: orca.File) -> str:
        return Path(f"{file}"[:-3] + "json").read_text()

    write({f"data/{name}.json": name for name in ["a/1", "a/2", "b/1"]})
    write({"data/b/1.txt": "one"})
    for _ in range(2):
        with pytest.raises(
            orca.InputValidationError, match="equal content, so they share one call"
        ):
            run(function)


def test_rows_that_overwrite_one_output_fail():
    def careless(name: str) -> orca.File:
        Path("out.txt").write_text(name)
        return orca.File("out.txt")

    with pytest.raises(orca.RowsFailedError, match="Several rows write"):
        run(careless, names)


def test_a_file_that_is_opened_only_if_it_exists_counts():
    def optional(name: str) -> str:
        return Path("extra.cfg").read_text() if os.path.exists("extra.cfg") else "default"

    assert run(optional, names)[0] == ["default", "default"]
    write({"extra.cfg": "1"})
    assert run(optional, names)[0] == ["1", "1"]


def test_an_operator_that_reads_a_file_is_applied_in_every_run():
    class Chosen(orca.UnaryOperator):
        def static_process(self, stream):
            return stream.to_polars().head(int(Path("count").read_text()))

    for count in (1, 2):
        write({"count": str(count)})
        with orca.Pipeline("lab", store=".orca"):
            stream = Chosen()(names())
        assert stream.column("name") == ["a", "b"][:count]


def test_a_path_that_was_tested_for_is_named_in_plans_and_traces():
    def flagged(name: str) -> bool:
        return os.path.exists("flag")

    with orca.Pipeline("lab", store=".orca") as pipeline:
        orca.function_pod(flagged).pod(names())
    pipeline.run()
    (execution,) = pipeline.trace("flagged").executions
    assert execution.files == (os.path.abspath("flag"),)
    write({"flag": ""})
    assert list(pipeline.plan()["flagged"].reasons) == ["flag changed"]
