from contextlib import suppress
from pathlib import Path

import polars as pl

import orca_core as orca


@orca.function_pod(output_keys="y")
def double(x: int) -> int:
    return 2 * x


@orca.function_pod(output_keys="z")
def negate(y: int) -> int:
    return -y


def numbers(*xs):
    return orca.DictSource([{"i": i, "x": x} for i, x in enumerate(xs)], ["i"], source_id="s")


def test_a_first_plan_calls_nothing_and_makes_no_store(lab, calls):
    plan = lab().plan()
    assert (plan["scores"].to_compute, plan["scores"].exact) == (4, True)
    assert (plan["scores"].reasons, plan["scores"].seconds) == (["first run"], None)
    assert (calls, list(Path().iterdir())) == ([], [])
    assert "state, not identity: CALLS" in str(plan)


def test_it_counts_the_rows_that_an_edit_touches_and_bounds_those_below(lab, calls, stored_files):
    lab().run()
    assert lab().plan().to_compute == 0
    calls.clear()
    before, plan = stored_files(), lab([1.0, 2.0, 3.0, 5.0, 1.0, 6.0]).plan()
    assert (calls, stored_files()) == ([], before)
    scores, totals = plan["scores"], plan["totals"]
    assert (scores.to_compute, scores.to_reuse, scores.exact) == (2, 4, True)
    assert scores.reasons == ["2 rows of `samples` are new", "1 row of `samples` changed"]
    assert scores.seconds > 0
    assert (totals.to_compute, totals.exact, totals.reasons) == (2, False, scores.reasons)
    assert "≤ 2" in str(plan)
    assert lab([1.0, 2.0, 3.0, 5.0]).plan()["totals"].to_reuse == 1


def test_it_names_the_helper_that_changed(lab):
    def scorer(body):
        code = f"def lowpass(x): return {body}\ndef score(x: float) -> float: return lowpass(x)"
        exec(code, module := {"__name__": "filters"})
        return orca.function_pod(output_keys="score")(module["score"])

    lab(scorer=scorer("x")).run()
    plan = lab(scorer=scorer("x / 2")).plan()
    assert (plan["scores"].to_compute, plan["scores"].reasons) == (4, ["helper `lowpass` changed"])
    assert plan["totals"].reasons == plan["scores"].reasons


def test_it_names_the_file_that_changed(calibrated):
    calibrated.run()
    Path("south.txt").write_text("33")
    node = calibrated.plan()["adjust"]
    assert (node.to_compute, node.to_reuse, node.reasons) == (1, 1, ["south.txt changed"])


def test_a_file_that_changed_before_the_last_run_is_no_reason(calibrated):
    calibrated.run()
    Path("north.txt").write_text("11")
    calibrated.run()
    Path("south.txt").write_text("22")
    assert calibrated.plan()["adjust"].reasons == ["south.txt changed"]


def test_a_filter_on_results_to_come_keeps_what_is_known_exact():
    def build(*xs):
        with orca.Pipeline("p") as pipeline:
            negate.pod(double.pod(numbers(*xs)).filter(pl.col("y") > 2))
        return pipeline

    build(1, 2).run()
    node = build(1, 2, 3).plan()["negate"]
    assert (node.rows, node.to_compute, node.to_reuse, node.exact_rows) == (2, 1, 1, False)


def test_nothing_bounds_the_rows_of_lists_that_are_yet_to_be_made():
    @orca.function_pod(output_keys="y")
    def spread(x: int) -> list[int]:
        return list(range(x))

    with orca.Pipeline("p") as pipeline:
        negate.pod(spread.pod(numbers(3)).explode("y"))
    plan = pipeline.plan()
    assert (plan["spread"].to_compute, plan["negate"].to_compute, plan.to_compute) == (
        1,
        None,
        None,
    )
    assert "explode: nothing bounds its rows" in str(plan) and not plan["negate"].notes


def test_rows_that_failed_are_a_reason_also_after_a_first_run():
    @orca.function_pod
    def invert(x: int) -> float:
        return 1 / x

    def reasons_after_failing(*xs):
        with orca.Pipeline("p") as pipeline:
            invert.pod(numbers(*xs))
        with suppress(orca.RowsFailedError):
            pipeline.run()
        return pipeline.plan()["invert"].reasons

    assert reasons_after_failing(1, 0) == ["rows failed last time"]
    assert not reasons_after_failing(1, 2)
    assert reasons_after_failing(1, 0) == ["1 row of `s` changed", "rows failed last time"]


def test_a_plan_leaves_the_stored_errors_alone():
    def build(*xs):
        with orca.Pipeline("p") as pipeline:
            double.pod(numbers(*xs))
        return pipeline

    with suppress(orca.RowsFailedError):
        build(1, None).run()
    assert build(1).plan().to_compute == 0
    assert len(build(1).double.errors()) == 1


def test_skipped_rows_that_cannot_be_called_leave_the_plan_exact():
    with orca.Pipeline("p") as pipeline:
        negate.pod(double.pod(numbers(1, None), on_error="skip"))
    pipeline.run()
    plan = pipeline.plan()
    assert plan.to_compute == 0 and plan["negate"].exact
    assert (plan["double"].rows, plan["double"].to_reuse) == (1, 1)
    assert plan["double"].notes[0].startswith("1 row will fail")


def test_calls_that_two_nodes_share_are_counted_once():
    with orca.Pipeline("p") as pipeline:
        source = numbers(1, 1, 2)
        double.pod(source, label="one")
        orca.AddResult(double)(source, label="two")
    assert pipeline.plan().to_compute == 2 == pipeline.run().computed


def test_rows_that_cannot_be_called_are_announced():
    with orca.Pipeline("p") as pipeline:
        double.pod(numbers(1, None))
    node = pipeline.plan()["double"]
    assert (node.to_compute, node.to_reuse) == (1, 0)
    assert node.notes[0].startswith("1 row will fail")


def test_a_node_that_skips_failed_rows_may_have_fewer():
    with orca.Pipeline("p") as pipeline:
        negate.pod(double.pod(numbers(1, 2), on_error="skip"))
    node = pipeline.plan()["negate"]
    assert (node.rows, node.exact_rows, node.to_compute) == (2, False, 2)
    pipeline.run()
    assert ("s", "x") in pipeline.trace("negate").deciding
