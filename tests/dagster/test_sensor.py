from pathlib import Path

import dagster as dg
import polars as pl
import pytest

import orca_core as orca
from orca_dagster import build_definitions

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
        cursor, runs, evaluate.reason = result.cursor, {}, result.skip_message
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
    assert tick(defs) == {}
    for expected in ({None: {"fed"}}, {}, {None: {"fed"}}):
        lab.run(defs, "raw", job="all")
        assert tick(defs) == expected
    assert orca.Store("store").read("lab", "fed").rows() == [(0, 2)]


@pytest.mark.parametrize("values", [[(1, -2)], [(1, 2), (1, -2)]])
def test_failed_rows_wait_for_a_change(lab, tick, values):
    defs = lab.definitions()
    for each in values:
        lab.write(*each)
        assert (tick(defs), tick(defs), tick(defs)) == ({None: EVERYTHING}, {}, {})
    edited = build_definitions(lab.pipeline(gain=3))
    assert (tick(edited), tick(edited)) == ({None: EVERYTHING - {"samples"}}, {})
    lab.write(1, 5)
    assert (tick(edited), lab.calls) == ({None: EVERYTHING}, [5])


def test_a_run_by_hand_that_failed_is_not_repeated_until_its_input_has_changed(lab, tick):
    defs = lab.definitions()
    lab.run(defs)
    lab.write(1, -2)
    lab.run(defs, raise_on_error=False)
    assert tick(defs) == {}
    lab.write(1, -3)
    lab.run(defs, raise_on_error=False)
    lab.write(1, 5)
    lab.run(defs, "samples")
    assert (tick(defs), lab.calls) == ({None: EVERYTHING - {"samples"}}, [5])


def test_a_missing_source_holds_up_only_the_nodes_after_it(lab, tick):
    pipeline = lab.pipeline()
    with pipeline:
        pipeline.totals.join(orca.CSVSource("ages.csv", ["subject"]))
        orca.DerivedSource(("other", "rows"))
    defs = build_definitions(pipeline)
    assert (tick(defs), tick(defs)) == ({None: EVERYTHING}, {})
    assert "Waiting for 'ages'" in tick.reason and "ages.csv" in tick.reason
    assert "Waiting for 'rows_source'" in tick.reason
    Path("ages.csv").write_text("subject,age\na,3\n")
    assert (tick(defs), tick(defs)) == ({None: {"ages", "join"}}, {})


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
    lab.write(1, -7)
    assert (tick(defs), tick(defs)) == ({"1": EVERYTHING}, {})


def test_the_sensor_brings_a_new_column_to_the_other_partitions(lab, tick):
    defs = lab.definitions(partitions=("trial", dg.StaticPartitionsDefinition([*"01"])))
    for key in "01":
        lab.run(defs, partition_key=key)
    lab.file.write_text("subject,trial,x,note\na,0,1,new\nb,1,2,new\n")
    lab.run(defs, partition_key="0")
    assert (tick(defs), tick(defs)) == ({"1": EVERYTHING}, {})
