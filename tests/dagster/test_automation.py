from datetime import UTC, datetime
from pathlib import Path

import dagster as dg
import polars as pl
import pytest

import orca_core as orca
from orca_dagster import OrcaTranslator, build_definitions, on_change

EVERYTHING = {"samples", "scores", "groups", "totals"}


@pytest.fixture
def tick(lab):
    """Evaluate the sensor, run what it asks for, and give each run's partition and labels."""
    cursor = None

    def evaluate(defs):
        nonlocal cursor
        context = dg.build_sensor_context(
            lab.instance, cursor, definitions=defs, resources=defs.resources
        )
        result = defs.resolve_sensor_def("lab_sensor").evaluate_tick(context)
        cursor, runs = result.cursor, {}
        for request in result.run_requests:
            labels = runs[request.partition_key] = {k.path[-1] for k in request.asset_selection}
            lab.run(defs, *labels, partition_key=request.partition_key, raise_on_error=False)
        return runs

    return evaluate


def test_the_sensor_follows_a_source_back_and_forth(lab, tick):
    defs = lab.definitions()
    for values in [(1, 2), (1, 3), (1, 2), (1, 3)]:
        lab.write(*values)
        assert tick(defs) == {None: EVERYTHING}
        assert tick(defs) == {}
    assert lab.totals() == {"a": 2, "b": 6}


def test_the_sensor_follows_code_and_files_and_reads_no_rows(lab, tick):
    @orca.function_pod(output_keys="z")
    def shifted(x: int) -> int:
        return x + int(Path("offset.txt").read_text())

    def definitions(gain):
        pipeline = lab.pipeline(gain)
        with pipeline:
            shifted.pod(pipeline.samples)
        return build_definitions(pipeline)

    Path("offset.txt").write_text("1")
    lab.run(definitions(2))
    assert tick(definitions(2)) == {}
    assert tick(definitions(3)) == {None: EVERYTHING - {"samples"}}
    Path("offset.txt").write_text("20")
    assert tick(definitions(3)) == {None: {"shifted"}}
    for file in Path("store").rglob("*.parquet"):
        file.unlink()
    assert tick(definitions(3)) == {}


def test_the_sensor_tells_dagster_of_a_run_outside_it(lab, tick):
    defs = lab.definitions()
    lab.run(defs)
    lab.write(9)
    lab.pipeline().run()
    assert (tick(defs), lab.calls, tick(defs)) == ({None: EVERYTHING}, [], {})


def test_the_sensor_follows_the_data_version_of_an_asset_that_feeds_a_source(lab, tick):
    values = [1, 1, 2]

    @dg.asset(key=["lab", "raw"])
    def raw() -> dg.MaterializeResult[pl.DataFrame]:
        x = values.pop(0)
        rows = pl.DataFrame({"k": [0], "x": [x]})
        return dg.MaterializeResult(value=rows, data_version=dg.DataVersion(str(x)))

    with orca.Pipeline("lab", "store") as pipeline:
        orca.DatasetSource(None, "fed", ["k"])
    defs = dg.Definitions.merge(
        build_definitions(pipeline, inputs={"fed": raw.key}),
        dg.Definitions([raw], jobs=[dg.define_asset_job("all")]),
    )
    lab.run(defs, job="all")
    for expected in ({}, {None: {"fed"}}):
        lab.run(defs, "raw", job="all")
        assert tick(defs) == expected
    assert orca.Store("store").read("lab", "fed").rows() == [(0, 2)]


def test_the_sensor_retries_failed_rows_once_and_then_waits_for_a_change(lab, tick):
    defs = lab.definitions()
    lab.write(1, -2)
    tick(defs)
    assert (tick(defs), lab.calls) == ({None: EVERYTHING - {"samples"}}, [-2])
    assert tick(defs) == {}
    lab.write(1, 2)
    assert (tick(defs), lab.calls) == ({None: EVERYTHING}, [2])


def test_the_sensor_waits_for_a_run_that_is_under_way(lab, tick):
    defs = lab.definitions()
    job = defs.resolve_job_def("lab_job")
    run = lab.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED)
    assert tick(defs) == {}
    lab.instance.report_run_failed(run)
    assert tick(defs) == {None: EVERYTHING}


def test_the_sensor_keeps_started_partitions_up_to_date(lab, tick):
    defs = lab.definitions(partitions=("trial", dg.StaticPartitionsDefinition([*"0123"])))
    assert tick(defs) == {}
    lab.run(defs, "samples", "scores", partition_key="1")
    assert (tick(defs), tick(defs)) == ({None: {"groups", "totals"}}, {})
    lab.write(1, 7)
    assert (tick(defs), lab.calls, tick(defs)) == ({"1": EVERYTHING}, [7], {})


@pytest.mark.parametrize(
    ("partitions", "keys"),
    [
        (dg.StaticPartitionsDefinition(["a", "b"]), ["a", "b"]),
        (dg.DailyPartitionsDefinition("2024-01-01"), ["2024-01-04"]),
    ],
)
def test_a_schedule_runs_partitions(lab, partitions, keys):
    defs = lab.definitions(partitions=("subject", partitions), cron_schedule="@daily")
    now, repository = datetime(2024, 1, 5, tzinfo=UTC), defs.get_repository_def()
    with dg.instance_for_test({"telemetry": {"enabled": False}}) as instance:
        context = dg.build_schedule_context(instance, now, repository_def=repository)
        requests = defs.resolve_schedule_def("lab_schedule").evaluate_tick(context).run_requests
    assert [request.partition_key for request in requests] == keys


def test_on_change_stops_at_unchanged_data(lab):
    class Automated(OrcaTranslator):
        def get_asset_spec(self, node):
            return super().get_asset_spec(node).replace_attributes(automation_condition=on_change())

    cursor = None

    def settle(gain=2):
        nonlocal cursor
        defs, ran = build_definitions(lab.pipeline(gain), translator=Automated()), []
        while True:
            result = dg.evaluate_automation_conditions(defs, lab.instance, cursor=cursor)
            cursor, keys = result.cursor, [dg.AssetKey(["lab", label]) for label in EVERYTHING]
            if not (labels := [key.path[-1] for key in keys if result.get_num_requested(key)]):
                return sorted(ran)
            ran += lab.materialised(lab.run(defs, *labels))

    assert settle() == sorted(EVERYTHING)
    lab.run(lab.definitions(), "samples")
    assert settle() == []
    assert settle(gain=0) == ["groups", "scores", "totals"]
    lab.write(5, 6, 7, 8)
    lab.run(lab.definitions(), "samples")
    assert "scores" in settle(gain=0)
