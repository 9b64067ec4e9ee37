from itertools import count

import dagster as dg
import pytest

import orca_core as orca
from orca_dagster import build_definitions


def evaluations(result):
    return {(e.asset_key.path[-1], e.check_name): e for e in result.get_asset_check_evaluations()}


def test_failed_rows_fail_the_step_and_its_check_and_reach_the_log(lab):
    lab.write(1, -2, 3)
    result = lab.run(lab.definitions(), raise_on_error=False)
    assert (result.success, lab.materialised(result)) == (False, ["samples"])
    check = evaluations(result)["scores", "no_failed_rows"]
    (row,) = (record.data for record in check.metadata["rows"].records)
    assert (check.passed, check.severity) == (False, dg.AssetCheckSeverity.ERROR)
    assert row == {"subject": "b", "trial": "1", "error": "ValueError: <b>-2</b> is *negative*"}
    logged = [entry.user_message for entry in lab.instance.all_logs(result.run_id)]
    assert any("is *negative*" in message for message in logged)
    assert any("conftest.py" in message and "in score" in message for message in logged)


def test_skipped_rows_warn_until_they_are_fixed(lab):
    defs = build_definitions(lab.pipeline(on_error="skip"))
    lab.write(1, -2, 3)
    check = evaluations(lab.run(defs))["scores", "no_failed_rows"]
    assert (check.passed, check.severity) == (False, dg.AssetCheckSeverity.WARN)
    assert (lab.totals(), lab.metadata("scores")["dagster/row_count"]) == ({"a": 8}, 2)
    lab.write(1, 2, 3)
    assert evaluations(lab.run(defs))["scores", "no_failed_rows"].passed


def test_a_retry_calls_only_the_failed_row(lab):
    lab.write(1, -2, 3)
    lab.run(lab.definitions(retry_policy=dg.RetryPolicy(max_retries=2)), raise_on_error=False)
    assert sorted(lab.calls) == [-2, -2, -2, 1, 3]


def test_reproducibility_is_checked_on_demand_only(lab):
    draws = count()

    @orca.function_pod(output_keys="z", ignore=["draws"])
    def noisy(x: int) -> int:
        return x + next(draws)

    pipeline = lab.pipeline()
    with pipeline:
        noisy.pod(pipeline.samples)
    defs = build_definitions(pipeline)
    everything = defs.resolve_implicit_global_asset_job_def()
    ordinary = everything.execute_in_process(instance=lab.instance)
    assert {name for _, name in evaluations(ordinary)} == {"no_failed_rows"}
    assert len(lab.calls) == 4
    result = lab.run(defs, job="lab_verify")
    passed = {label: check.passed for (label, _), check in evaluations(result).items()}
    assert passed == {"scores": True, "totals": True, "noisy": False}
    key = dg.AssetCheckKey(dg.AssetKey(["lab", "noisy"]), "reproducible")
    assert lab.instance.get_latest_asset_check_evaluation_record(key).run_id == result.run_id
    alone = everything.get_subset(asset_selection=set(), asset_check_selection={key})
    result = alone.execute_in_process(instance=lab.instance)
    assert (list(evaluations(result)), lab.materialised(result)) == (
        [("noisy", "reproducible")],
        [],
    )


@pytest.mark.parametrize("raiser", ["function", "operator"])
def test_no_secret_reaches_the_event_log(lab, monkeypatch, raiser):
    monkeypatch.setenv("LAB_TOKEN", "hunter2-hunter2")

    @orca.function_pod(output_keys="z")
    def call(x: int) -> int:
        raise PermissionError(orca.secret("LAB_TOKEN"))

    class Lookup(orca.UnaryOperator):
        def static_process(self, stream):
            raise PermissionError(orca.secret("LAB_TOKEN"))

    pipeline = lab.pipeline()
    with pipeline:
        (call.pod if raiser == "function" else Lookup())(pipeline.samples)
    log = lab.log(lab.run(build_definitions(pipeline), raise_on_error=False))
    assert "<secret LAB_TOKEN>" in log
    assert "hunter2" not in log
