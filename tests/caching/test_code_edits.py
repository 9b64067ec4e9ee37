"""Edits to code, each seen by a fresh process or a fresh module."""

import json
from pathlib import Path

import pytest

import orca_core as orca
from orca_core.engine import calls

PROGRAM = """
import orca_core as orca
{top}

@orca.function_pod(output_keys="y"{options})
def first(x: float) -> float:
    LOG.append("first")
    return {body}

@orca.function_pod(output_keys="z")
def second(y: float) -> float:
    LOG.append("second")
    return y + 1

pipeline = orca.Pipeline("lab", store=".orca")
with pipeline:
    second.pod(first.pod(orca.ListSource([1.0, 2.0], "x")))
"""


def load(body, top="", options=""):
    module = {"LOG": [], "__name__": "lab"}
    exec(compile(PROGRAM.format(body=body, top=top, options=options), "lab.py", "exec"), module)
    return module["pipeline"], module["LOG"]


def run(*arguments, **options):
    pipeline, log = load(*arguments, **options)
    report = pipeline.run()
    return pipeline.second.column("z"), log.count("first"), log.count("second"), report["first"]


def test_an_edit_to_a_helper_module_recomputes_in_a_fresh_process(python):
    tail = "import json; pipeline.run(); print(json.dumps([pipeline.second.column('z'), len(LOG)]))"
    program = PROGRAM.format(body="helpers.f(x)", top="import helpers; LOG = []", options="")
    Path("lab.py").write_text(program + tail)
    outcomes = []
    for helper in ["GAIN = 2", "GAIN = 2  # a comment", "GAIN = 3"]:
        Path("helpers.py").write_text(f"{helper}\ndef f(x): return x * GAIN")
        outcomes.append(json.loads(python("lab.py")))
    assert outcomes == [[[3, 5], 4], [[3, 5], 0], [[4, 7], 4]]


def test_equal_output_stops_the_change_and_a_revert_calls_nothing():
    assert run("x * 2")[:3] == ([3, 5], 2, 2)
    *outcome, report = run("x + x")
    assert outcome == [[3, 5], 2, 0]
    assert report.reasons == ["function `first` changed"]
    assert run("x * 2")[:3] == ([3, 5], 0, 0)


def test_an_environment_variable_counts(monkeypatch):
    for gain, expected in [("2", ([3, 5], 2)), ("2", ([3, 5], 0)), ("3", ([4, 7], 2))]:
        monkeypatch.setenv("GAIN", gain)
        assert run("x * int(os.environ['GAIN'])", "import os")[:2] == expected


def test_a_secret_neither_counts_nor_reaches_the_store(monkeypatch):
    monkeypatch.setenv("API_KEY", "first-secret-value")
    assert run("x if orca.secret('API_KEY') else 0")[1] == 2
    monkeypatch.setenv("API_KEY", "other-secret-value")
    assert run("x if orca.secret('API_KEY') else 0")[1] == 0
    pipeline, _ = load("float(orca.secret('API_KEY'))")
    with pytest.raises(orca.RowsFailedError) as raised:
        pipeline.run()
    stored = b"".join(path.read_bytes() for path in Path(".orca").rglob("*") if path.is_file())
    shown = f"{raised.value}{pipeline.first.errors().rows()}"
    assert "could not convert" in shown
    assert "secret-value" not in shown and b"secret-value" not in stored


def test_ignore_and_depends_on():
    assert run("x * N", "N = 2", ", ignore=['N']")[:2] == ([3, 5], 2)
    assert run("x * N", "N = 3", ", ignore=['N']")[:2] == ([3, 5], 0)
    for text, expected in [("a", 2), ("a", 0), ("b", 2)]:
        Path("tool.cfg").write_text(text)
        assert run("x", options=", depends_on=[orca.File('tool.cfg')]")[1] == expected


def test_a_pin_keeps_results_and_reports_drift():
    assert run("x * 2", options=", version='1'")[3].notes == []
    *outcome, report = run("x * 3", options=", version='1'")
    assert outcome == [[3, 5], 0, 0]
    assert "drifted" in report.notes[0]
    assert run("x * 3", options=", version='2'")[:2] == ([4, 7], 2)


def test_adopt_lets_earlier_results_count():
    run("x * 2")
    for body in ["2 * x", "x + x"]:
        pipeline, log = load(body)
        assert pipeline.adopt("first")
        assert pipeline.second.column("z") == [3, 5] and not log
    assert not pipeline.adopt("first")
    assert run("x * 5")[:2] == ([6, 11], 2)


def test_reuse_across_package_versions_is_reported(monkeypatch):
    run("float(numpy.sqrt(x))", "import numpy")
    monkeypatch.setattr(calls, "package_versions", lambda _: {"numpy": "99"})
    _, made, _, report = run("float(numpy.sqrt(x))", "import numpy")
    assert made == 0
    assert "other package versions: numpy" in report.notes[0] and "(now 99)" in report.notes[0]


def test_replicates_of_a_random_function_are_separate_draws_that_last():
    drawn = []

    @orca.function_pod(deterministic=False)
    def draw(mean: float) -> float:
        import random

        drawn.append(mean)
        return random.gauss(mean, 1)

    def draws(trials):
        with orca.Pipeline("lab"):
            stream = draw.pod(orca.DictSource([{"trial": t, "mean": 0.0} for t in trials], "trial"))
        return stream.column("draw")

    first = draws([1, 2])
    assert draws([0, 1, 2])[1:] == first
    assert len(drawn) == 3 and first[0] != first[1]


MEMO = "SEEN = {}\ndef g(x): return SEEN.setdefault(x, x * 2)"


def rerun(pipeline):
    return pipeline.run()["first"].computed, pipeline.first.column("y")


def test_an_edit_to_state_between_runs_counts_and_a_direct_call_does_not():
    pipeline, log = load("g(x)", top=MEMO + "\nLOG.append(globals())")
    module = log[0]
    assert rerun(pipeline) == (2, [2.0, 4.0])
    module["first"](7.0)
    assert rerun(pipeline) == (0, [2.0, 4.0])
    module["SEEN"].clear()
    module["SEEN"][1.0] = 5.0
    assert rerun(pipeline) == (2, [5.0, 4.0])


def test_a_memo_that_a_direct_call_filled_before_an_edit_is_emptied():
    top = MEMO.replace("2", "GAIN") + "\nGAIN = 2\nLOG.append(globals())"
    pipeline, log = load("g(x)", top=top)
    pipeline.plan()
    log[0]["first"](1.0)
    log[0]["GAIN"] = 3
    assert rerun(pipeline) == (2, [3.0, 6.0])


def test_a_sweep_over_a_setting_in_a_dict_that_calls_also_write():
    top = "CFG = {'gain': 1}\ndef g(x): CFG.update({str(x): x}); return x * CFG['gain']"
    for computed in (2, 0):
        pipeline, log = load("g(x)", top=top + "\nLOG.append(CFG)")
        for gain in (1, 3):
            log[0]["gain"] = gain
            assert rerun(pipeline) == (computed, [gain, gain * 2])


def test_what_calls_do_to_an_array_is_no_edit():
    top = "import numpy\nA = numpy.ones(2)\nLOG.append(A)\ndef g(x): A[0] = x; return A.sum()"
    pipeline, log = load("g(x)", top=top)
    assert [rerun(pipeline), rerun(pipeline)] == [(2, [2.0, 3.0]), (0, [2.0, 3.0])]
    log[0][1] = 2
    assert rerun(pipeline) == (2, [3.0, 4.0])


def test_the_command_line_counts_for_code_that_reads_it(monkeypatch):
    for gain, computed in [("2", 2), ("2", 0), ("3", 2)]:
        monkeypatch.setattr("sys.argv", ["lab.py", gain])
        assert run("x * int(sys.argv[1])", top="import sys")[1] == computed


def test_a_class_that_only_a_pickled_file_names_counts(python):
    program = PROGRAM.format(
        body="pickle.loads(b'cmodels\\nModel\\n)R.').gain * x",
        top="import pickle; LOG = []",
        options="",
    )
    Path("lab.py").write_text(program + "print(pipeline.first.column('y'))")
    for gain in (2, 30):
        Path("models.py").write_text(f"class Model: gain = {gain}")
        assert json.loads(python("lab.py")) == [gain, gain * 2]
