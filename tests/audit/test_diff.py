import random
from pathlib import Path

import pytest

import orca_core as orca


def diff_of(first, second):
    return second.diff(first.run(), second.run())


def listed(diff, label):
    return diff.to_polars(label).drop("node").rows()


def test_a_changed_cell_is_named_at_every_node_that_it_reaches(lab):
    diff = diff_of(lab(), lab([1.0, 2.0, 3.0, 5.0], [20.0, 100.0]))
    assert diff.nodes["scores"] == orca.NodeDiff(changed=3)
    assert listed(diff, "totals") == [
        ("changed", "subject=0", "total", "40.0", "80.0", ["subjects::subject=0::gain changed"]),
        (
            "changed",
            "subject=1",
            "total",
            "600.0",
            "700.0",
            ["samples::subject=1,trial=3::x changed"],
        ),
    ]
    assert "because subjects::subject=0::gain changed" in str(diff)


def test_rows_that_come_and_go_are_named(lab):
    diff = diff_of(lab([1.0, 2.0]), lab([1.0, 2.0, 3.0]))
    assert listed(diff, "scores") == [
        ("added", "subject=0,trial=2", None, None, None, ["samples::subject=0,trial=2 is new"])
    ]
    back = lab().diff(*reversed(diff.runs))
    assert back.nodes["scores"] == orca.NodeDiff(removed=1)
    assert listed(back, "totals")[0][-1] == ["samples::subject=0,trial=2 is gone"]


def test_a_cell_that_only_a_filter_reads_explains_the_row_that_it_lost(lab):
    @orca.function_pod(output_keys="score")
    def flat(gain: float) -> float:
        return gain

    diff = diff_of(lab(scorer=flat), lab([1.5, 2.0, 5000.0, 4.0], scorer=flat))
    cause = ["samples::subject=0,trial=2::x changed"]
    assert listed(diff, "totals") == [("changed", "subject=0", "total", "20.0", "10.0", cause)]


def test_code_is_blamed_only_for_the_rows_that_it_changed(lab):
    def capped(limit):
        @orca.function_pod(output_keys="score")
        def score(x: float) -> float:
            return min(x, limit)

        return score

    diff = diff_of(lab(scorer=capped(9.0)), lab([1.0, 2.0, 3.0, 4.0], scorer=capped(3.5)))
    ((_, tags, _, _, _, (cause,)),) = listed(diff, "totals")
    assert tags == "subject=1"
    assert cause.startswith("score(): ") and "limit" in cause


def test_an_operator_is_blamed_for_its_settings(lab):
    diff = diff_of(lab(), lab(below=4))
    assert listed(diff, "totals")[0][-1] == ["operator `kept` changed"]


def test_each_row_is_put_down_to_its_own_file(calibrated):
    calibrated.run()
    Path("north.txt").write_text("11")
    Path("south.txt").write_text("22")
    calibrated.run()
    causes = calibrated.diff().to_polars("adjust")["causes"].to_list()
    assert causes == [["north.txt changed"], ["south.txt changed"]]


def test_causes_are_found_in_the_pipeline_behind_a_derived_source(lab):
    for x in (1.0, 5.0):
        first = lab([x])
        first.run()
        with orca.Pipeline("report") as second:
            orca.DerivedSource(first["totals"], source_id="given")
        second.run()
    assert listed(second.diff(), "given")[0][-1] == ["samples::subject=0,trial=0::x changed"]


def test_a_result_that_nothing_explains_says_so():
    @orca.function_pod
    def draw(x: int) -> float:
        return random.random()

    def run(x, results):
        with orca.Pipeline("p", function_database=results) as pipeline:
            draw.pod(orca.DictSource([{"i": 0, "x": x, "n": results}], ["i"], source_id="s"))
        return pipeline.run()

    first, _, last = run(1, "one"), run(2, "one"), run(1, "two")
    assert "gave another result" in str(orca.Provenance("p").diff(first, last))


def test_repeated_tags_and_changed_columns_are_paired_sensibly():
    def build(rows):
        with orca.Pipeline("p") as pipeline:
            orca.DictSource(rows, ["k"], source_id="s")
        return pipeline

    before, after = ([{"k": 0, "x": x} for x in xs] for xs in ([1, 2, 3], [2, 3, 4]))
    assert [row[:5] for row in listed(diff_of(build(before), build(after)), "s")] == [
        ("changed", "k=0", "x", "1", "4")
    ]
    renamed = diff_of(build([{"k": 0, "x": 1}]), build([{"k": 0, "y": 1}]))
    assert [row[2:5] for row in listed(renamed, "s")] == [("x", "1", None), ("y", None, "1")]


def test_equal_runs_do_not_differ_and_one_run_is_not_enough(lab):
    pipeline = lab()
    pipeline.run()
    with pytest.raises(orca.NotFoundError, match="no run of 'lab' before"):
        pipeline.diff()
    pipeline.run("scores")
    diff = pipeline.diff()
    assert not diff
    assert diff.to_polars().is_empty()
    assert "totals: only in run" in str(diff)


def test_an_edited_file_is_not_shown_as_two_equal_paths():
    Path("notes").mkdir()
    with orca.Pipeline("lab") as pipeline:
        orca.FileSource("notes", "{day}.txt")
    for text in ("one", "other"):
        Path("notes/monday.txt").write_text(text)
        pipeline.run()
    assert "notes[day=monday]  file: changed" in str(pipeline.diff())


def test_by_default_a_trial_is_passed_over(lab):
    first, edited = lab().run(), lab([9.0, 8.0, 3.0, 4.0])
    edited.run(limit=1)
    last = edited.run()
    assert edited.diff().runs == (first.run_id, last.run_id)


def test_rows_that_an_inserted_filter_drops_are_put_down_to_it(lab):
    pipeline = lab()
    pipeline.run()
    with pipeline:
        pipeline.scores.filter(where={"subject": 0}).group_by("subject", label="groups")
    pipeline.run()
    assert listed(pipeline.diff(), "totals") == [
        ("removed", "subject=1", None, None, None, ["the inputs of `groups` were rewired"])
    ]


def test_a_partition_is_compared_with_its_own_earlier_run(lab):
    even, odd = orca.Partition("subject", "0"), orca.Partition("subject", "1")
    first, other = lab().run(partition=even), lab().run(partition=odd)
    edited = lab([9.0, 2.0, 3.0, 4.0])
    last = edited.run(partition=even)
    assert edited.diff().runs == (first.run_id, last.run_id)
    assert edited.diff().nodes["samples"] == orca.NodeDiff(changed=1)
    with pytest.raises(orca.InputValidationError, match="the partition '1'"):
        edited.diff(other, last)


def test_a_look_at_a_node_leaves_runs_that_can_be_compared(lab):
    lab().run()
    edited = lab([9.0, 2.0, 3.0, 4.0])
    edited.scores.filter(where={"trial": 0}).to_polars()
    assert edited.diff().nodes["scores"] == orca.NodeDiff(changed=1)
    assert edited.store.check().ok


def test_causes_are_found_in_an_origin_that_a_third_pipeline_also_runs(lab):
    def report(origin, name, link):
        with orca.Pipeline(name) as pipeline:
            link(origin.totals).select_data_columns("total", label="shown")
        pipeline.run()
        return pipeline

    first = lab([1.0])
    report(first, "direct", lambda totals: totals)
    report(first, "report", orca.DerivedSource)
    (second := lab([5.0])).run()
    diff = report(second, "report", orca.DerivedSource).diff()
    assert listed(diff, "shown")[0][-1] == ["samples::subject=0,trial=0::x changed"]
    assert "lab/scores[" in str(orca.Provenance("report").trace("shown", run=diff.runs[0]))


@orca.function_pod(output_keys="x")
def halve(x: float) -> float:
    return x / 2


@orca.function_pod(output_keys="x")
def negate(x: float) -> float:
    return -x


def chain(x, *pods, label="s"):
    with orca.Pipeline("p") as pipeline:
        stream = orca.DictSource([{"k": 0, "x": x}], "k", source_id="s", label=label)
        for pod in pods:
            stream = pod.pod(stream)
        halve.pod(stream, label="out")
    return pipeline


def test_nodes_with_new_labels_are_paired_by_their_place():
    diff = diff_of(chain(1.0), chain(2.0, label="renamed"))
    assert listed(diff, "out")[0][-1] == ["s::k=0::x changed"]
    assert diff.nodes["renamed"] == orca.NodeDiff(changed=1)
    causes = listed(diff_of(chain(1.0, halve), chain(1.0, negate)), "out")[0][-1]
    assert all(cause.startswith("negate(): ") for cause in causes)


def test_a_function_put_between_two_others_is_not_taken_for_chance():
    diff = diff_of(chain(1.0, halve), chain(1.0, halve, negate))
    assert listed(diff, "out")[0][-1] == ["the inputs of `out` were rewired"]


def test_rows_are_paired_whether_or_not_they_keep_their_position():
    def build(xs):
        with orca.Pipeline("p") as pipeline:
            orca.DictSource({"k": list(xs), "x": list(xs.values())}, "k", source_id="s")
        return pipeline

    before = {0: float("nan"), 1: 0.0, 3: 3.0, 4: 4.0}
    after = {0: float("nan"), 1: -0.0, 2: 2.0, 3: 3.0, 4: 5.0}
    found = [row[:2] for row in listed(diff_of(build(before), build(after)), "s")]
    assert found == [("added", "k=2"), ("changed", "k=1"), ("changed", "k=4")]
