import subprocess
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
import pytest

import orca_core as orca


def cells(trace):
    return set(trace.to_polars().rows())


def test_a_row_traces_to_the_cells_that_it_used(lab):
    pipeline = lab()
    pipeline.run()
    trace = pipeline.trace("totals", where={"subject": "1"})
    assert trace.to_polars().columns == ["source_id", "record_id", "column", "value"]
    assert cells(trace) == {
        ("samples", "subject=1,trial=1", "x", "2.0"),
        ("samples", "subject=1,trial=3", "x", "4.0"),
        ("subjects", "subject=1", "gain", "100.0"),
    }
    assert set(trace.deciding) == {
        *(("samples", name) for name in ("subject", "trial", "x")),
        ("subjects", "subject"),
    }
    assert "└─ totals[subject=1]  total = 600.0 ← total()" in str(trace)
    assert "samples[subject=1,trial=3]  x = 4.0" in str(trace)


def test_a_cache_hit_traces_to_its_own_records_and_the_run_that_computed_it(lab):
    first = lab([1.0, 2.0]).run()
    pipeline = lab([1.0, 2.0, 1.0])
    assert pipeline.run()["scores"].computed == 0
    trace = pipeline.trace("scores", where={"trial": 2})
    assert {record for _, record, _, _ in cells(trace)} == {"subject=0,trial=2", "subject=0"}
    (execution,) = trace.executions
    assert (execution.node, execution.function, execution.rows) == ("scores", "score", 1)
    assert (execution.run_id, execution.executor["executor"]) == (first.run_id, "local")


def test_a_past_run_is_traced_from_the_store_alone(lab, python):
    first = lab([1.0, 2.0]).run()
    lab([7.0, 2.0]).run()
    script = f"""import orca_core as orca
for run in ({first.run_id!r}, None):
    trace = orca.Provenance("lab").trace("scores", where={{"trial": 0}}, run=run)
    print(sorted(trace.to_polars()["value"]))"""
    assert python("-c", script).splitlines() == ["['1.0', '10.0']", "['10.0', '7.0']"]


def test_git_state_is_that_of_the_code_when_it_ran(python):
    Path("job.py").write_text(
        """import orca_core as orca
@orca.function_pod
def twice(x: int) -> int:
    return 2 * x
with orca.Pipeline("job") as pipeline:
    twice.pod(orca.DictSource([{"x": 1}]))
pipeline.run()"""
    )
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for command in (["init"], ["add", "job.py"], ["commit", "-m", "Start"]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    python("job.py")
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    (execution,) = orca.Provenance("job").trace("twice").executions
    assert (execution.git["commit"], execution.git["dirty"]) == (commit, False)


def test_it_crosses_derived_sources_renames_and_explodes(lab):
    first = lab()
    first.run()
    with orca.Pipeline("next") as second:
        groups = orca.DerivedSource(first["groups"], source_id="given")
        groups.explode("score").map_data({"score": "points"}, label="points")
    second.run()
    trace = second.trace("points", where={"subject": 0, "score_index": 1}, column="points")
    assert cells(trace) == {
        ("samples", "subject=0,trial=2", "x", "3.0"),
        ("subjects", "subject=0", "gain", "10.0"),
    }
    assert trace.executions[0].node == "lab/scores"


def test_a_value_that_a_users_operator_made_up_rests_on_all_of_its_input():
    class Centre(orca.UnaryOperator):
        def static_process(self, stream):
            return stream.to_polars().with_columns(pl.col("x") - pl.col("x").mean())

    with orca.Pipeline("p") as pipeline:
        Centre()(orca.DictSource([{"i": 0, "x": 1.0}, {"i": 1, "x": 5.0}], ["i"], source_id="s"))
    pipeline.run()
    trace = pipeline.trace("centre", where={"i": 0})
    assert {("s", "i=0", "x", "1.0"), ("s", "i=1", "x", "5.0")} <= cells(trace)
    assert "s[i=1]" in str(trace)
    assert pipeline.impact("s", where={"i": 1}).counts == {("p", "centre"): 2}


def test_each_run_is_traced_to_the_result_that_its_files_gave(calibrated):
    first = calibrated.run()
    Path("north.txt").write_text("55")
    second = calibrated.run()
    for run in (first, second):
        (execution,) = calibrated.trace("adjust", where={"i": 0}, run=run).executions
        assert execution.run_id == run.run_id
        assert [Path(path).name for path in execution.files] == ["north.txt"]


def test_every_question_works_on_partitions(lab):
    def run(xs):
        for key in "01":
            report = lab(xs).run(partition=orca.Partition("subject", key))
        return report

    before, after, pipeline = run([1.0, 2.0]), run([1.0, 3.0]), lab([1.0, 3.0])
    assert ("samples", "subject=1,trial=1", "x", "3.0") in cells(pipeline.trace("totals"))
    assert pipeline.impact("samples", where={"trial": 0}).counts["lab", "totals"] == 1
    assert pipeline.diff(before, after).nodes["totals"] == orca.NodeDiff(changed=1)
    assert pipeline.verify().ok
    assert pipeline.published("totals").rows == 2
    assert ">totals<" in orca.Provenance("lab").to_svg()


def test_users_text_stays_text_in_the_tree_and_the_pictures():
    nasty = "</text><script>&\x1b[2J\x00"
    with orca.Pipeline(nasty) as pipeline:
        orca.DictSource([{"k": nasty, nasty: nasty}], ["k"], source_id=nasty)
    pipeline.run()
    trace = pipeline.trace(nasty)
    assert "\x1b" not in str(trace)
    assert "<script>" not in trace._repr_html_() + pipeline._repr_html_()
    for svg in (trace.to_svg(), pipeline._repr_svg_(), pipeline.published(nasty).provenance_svg()):
        assert "<script>" in "".join(ElementTree.fromstring(svg).itertext())


def test_a_large_trace_prints_briefly(lab):
    pipeline = lab([float(x) for x in range(500)])
    pipeline.run()
    trace = pipeline.trace("totals")
    assert len(trace.to_polars()) == 502
    assert "… 247 more rows of scores" in str(trace)
    assert len(str(trace).splitlines()) < 40


def test_mistakes_are_named(lab):
    pipeline = lab()
    with pytest.raises(orca.NotFoundError, match="Run it first"):
        pipeline.trace("totals")
    pipeline.run()
    with pytest.raises(orca.InputValidationError, match="Did you mean 'total'"):
        pipeline.trace("totals", column="totl")
    nothing = pipeline.trace("totals", where={"subject": 9})
    assert (nothing.rows, cells(nothing), nothing.executions) == (0, set(), [])
    assert "nothing to show" in nothing.to_svg()
