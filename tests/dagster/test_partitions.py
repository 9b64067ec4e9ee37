from datetime import date

import dagster as dg
import polars as pl
import pytest

import orca_core as orca
from orca_dagster import build_definitions

SUBJECTS = dg.StaticPartitionsDefinition(["a", "b"])


@pytest.mark.parametrize("partitions", [SUBJECTS, dg.DynamicPartitionsDefinition(name="subjects")])
def test_a_run_computes_and_publishes_only_its_partition(lab, partitions):
    lab.instance.add_dynamic_partitions("subjects", ["a", "b"])
    defs = lab.definitions(partitions=("subject", partitions))
    lab.run(defs, partition_key="b")
    assert (sorted(lab.calls), lab.totals()) == ([2, 4], {"b": 12})
    lab.run(defs, partition_key="a")
    assert (sorted(lab.calls), lab.totals()) == ([1, 3], {"a": 8, "b": 12})


def test_a_node_without_the_tag_sees_all_partitions(lab):
    defs = lab.definitions(partitions=("trial", dg.StaticPartitionsDefinition([*"0123"])))
    specs = defs.resolve_all_asset_specs()
    assert {spec.key.path[-1] for spec in specs if spec.partitions_def} == {"samples", "scores"}
    for key in "012":
        lab.run(defs, partition_key=key)
    assert lab.totals() == {"a": 8, "b": 4}
    assert lab.run(defs, job="lab_verify").get_asset_check_evaluations()[0].passed


@pytest.mark.parametrize("spell", [lambda day: day, date.isoformat])
def test_time_partitions_take_their_window(lab, spell):
    rows = [{"day": spell(date(2024, m, day)), "x": day} for m in (1, 2) for day in (1, 29)]
    with orca.Pipeline("lab", "store") as pipeline:
        orca.DictSource(rows, ["day"], source_id="days")
    months = dg.MonthlyPartitionsDefinition("2024-01-01", end_date="2024-03-01")
    lab.run(build_definitions(pipeline, partitions=("day", months)), partition_key="2024-01-01")
    assert orca.Store("store").read("lab", "days").rows(named=True) == rows[:2]


def test_ordinary_assets_give_and_take_partitions(lab):
    received = {}

    @dg.asset(partitions_def=SUBJECTS)
    def raw(context: dg.AssetExecutionContext) -> pl.DataFrame:
        return pl.DataFrame({"subject": [context.partition_key], "x": [1]})

    @dg.asset(partitions_def=SUBJECTS, ins={"rows": dg.AssetIn(["lab", "fed"])})
    def one(rows: pl.DataFrame) -> None:
        received["one"] = rows["subject"].to_list()

    @dg.asset(ins={"rows": dg.AssetIn(["lab", "fed"])})
    def every(rows: pl.DataFrame) -> None:
        received["every"] = rows["subject"].to_list()

    with orca.Pipeline("lab", "store") as pipeline:
        orca.DatasetSource(None, "fed", ["subject"])
    defs = dg.Definitions.merge(
        build_definitions(pipeline, partitions=("subject", SUBJECTS), inputs={"fed": raw.key}),
        dg.Definitions([raw, one, every], jobs=[dg.define_asset_job("all")]),
    )
    for key in "ba":
        lab.run(defs, job="all", partition_key=key)
    assert received == {"one": ["a"], "every": ["a", "b"]}
