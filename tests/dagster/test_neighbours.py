"""Ordinary assets before, between and after nodes."""

from pathlib import Path

import dagster as dg
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import orca_core as orca
from orca_dagster import OrcaResource, build_definitions, orca_io_manager


@orca.function_pod(output_keys="double")
def double(total: int) -> int:
    return 2 * total


def consumer(kind, received):
    @dg.asset(ins={"rows": dg.AssetIn(["lab", "totals"])})
    def report(rows: kind) -> None:
        received.append(rows)

    return report


def run_all(lab, *definitions, **options):
    everything = dg.Definitions(jobs=[dg.define_asset_job("all")])
    return lab.run(dg.Definitions.merge(*definitions, everything), job="all", **options)


@pytest.mark.parametrize("kind", [pl.DataFrame, pl.LazyFrame, pa.Table, pd.DataFrame])
def test_a_node_loads_as_the_annotated_type(lab, kind):
    received = []
    run_all(lab, lab.definitions(), dg.Definitions([consumer(kind, received)]))
    (rows,) = received
    assert isinstance(rows, kind)
    rows = rows.collect() if kind is pl.LazyFrame else pl.DataFrame(rows)
    assert rows.rows() == [("a", 8), ("b", 12)]


def test_another_type_is_refused_with_the_choices(lab):
    with pytest.raises(orca.UnsupportedTypeError, match=r"polars\.DataFrame"):
        run_all(lab, lab.definitions(), dg.Definitions([consumer(int, [])]))


@pytest.mark.parametrize("kind", [pl.DataFrame, pa.Table, pd.DataFrame])
def test_an_asset_between_nodes_feeds_a_source_by_value(lab, kind):
    @dg.asset(ins={"totals": dg.AssetIn(["lab", "totals"])})
    def largest(totals: kind) -> kind:
        return totals[1:]

    pipeline = lab.pipeline()
    with pipeline:
        double.pod(orca.DatasetSource(None, "chosen", ["subject"]), label="doubled")
    defs = build_definitions(pipeline, inputs={"chosen": "largest"})
    result = lab.run(
        dg.Definitions.merge(defs, dg.Definitions([largest])), settings={"store": "prod"}
    )
    assert lab.materialised(result)[3:] == ["totals", "largest", "chosen", "doubled"]
    assert orca.Store("prod").read("lab", "doubled").rows() == [("b", 24)]
    assert not Path("store").exists()


def test_a_declared_producer_runs_before_its_source(lab):
    @dg.asset
    def export() -> None:
        lab.write(10, 20)

    result = run_all(lab, lab.definitions(producers={"samples": export}), dg.Definitions([export]))
    assert lab.materialised(result)[:2] == ["export", "samples"]
    assert lab.totals() == {"a": 20, "b": 40}


def test_another_code_location_needs_only_the_names_and_the_store(lab):
    lab.run(lab.definitions())
    with orca.Pipeline("next", "store") as pipeline:
        double.pod(orca.DerivedSource(("lab", "totals"), source_id="taken"), label="doubled")
    received, totals = [], dg.AssetSpec(["lab", "totals"]).with_io_manager_key("orca_io_manager")
    defs = build_definitions(pipeline, resource=OrcaResource(store="store"))
    assert defs.resolve_assets_def(["next", "taken"]).dependency_keys == {totals.key}
    run_all(lab, defs, dg.Definitions([totals, consumer(pl.DataFrame, received)]))
    assert orca.Store("store").read("next", "doubled")["double"].to_list() == [16, 24]
    assert received[0]["total"].to_list() == [8, 12]


def test_the_io_manager_refuses_other_assets_values():
    @dg.asset(io_manager_key="orca_io_manager")
    def plain() -> int:
        return 1

    resources = {"orca": OrcaResource(), "orca_io_manager": orca_io_manager}
    with pytest.raises(orca.InputValidationError, match="another IO manager"):
        dg.materialize([plain], resources=resources)
