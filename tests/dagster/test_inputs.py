"""A step gets the rows that Dagster records as its input, whatever was published since."""

import dagster as dg
import polars as pl
import pytest

import orca_core as orca
from orca_dagster import OrcaResource, OrcaTranslator, build_definitions, orca_io_manager

TRIALS = dg.StaticPartitionsDefinition([*"0123"])


def read(lab, defs, key=("lab", "scores"), mapping=None, **options):
    """The column `y` as an ordinary asset gets it, in a run of its own."""

    @dg.asset(ins={"rows": dg.AssetIn(key=[*key], partition_mapping=mapping)})
    def reader(rows: pl.DataFrame) -> list:
        return rows["y"].to_list()

    job = dg.define_asset_job("read", [reader])
    merged = dg.Definitions.merge(defs, dg.Definitions([reader], jobs=[job]))
    return lab.run(merged, job="read", **options).output_for_node("reader")


def test_a_run_outside_dagster_between_two_steps_changes_nothing(lab):
    @dg.asset(deps=[["lab", "scores"]])
    def meddler() -> None:
        lab.write(9, 9)
        lab.pipeline().run()

    class After(OrcaTranslator):
        def get_asset_spec(self, node):
            deps = [meddler] if node.label == "groups" else []
            return super().get_asset_spec(node).merge_attributes(deps=deps)

    others = dg.Definitions([meddler], jobs=[dg.define_asset_job("all")])
    defs = dg.Definitions.merge(lab.definitions(translator=After()), others)
    lab.run(defs, job="all")
    assert (lab.totals(), read(lab, defs)) == ({"a": 8, "b": 12}, [2, 6, 4, 8])


def test_a_derived_source_takes_the_materialisation_of_its_origin(lab):
    lab.run(lab.definitions())
    lab.write(9, 9)
    lab.pipeline().run()
    with orca.Pipeline("next", "store") as pipeline:
        orca.DerivedSource(("lab", "totals"), source_id="taken")
    lab.run(build_definitions(pipeline), job="next_job")
    assert orca.Store("store").read("next", "taken")["total"].to_list() == [8, 12]


def test_partitions_are_taken_as_they_were_materialised(lab):
    defs = lab.definitions(partitions=("trial", TRIALS))
    for key in "012":
        lab.run(defs, partition_key=key)
    lab.write(9, 9, 9, 9)
    for key in "0123":
        lab.pipeline().run(partition=orca.Partition("trial", key))
    assert read(lab, defs) == [2, 6, 4]
    assert read(lab, defs, mapping=dg.SpecificPartitionsPartitionMapping(["1", "2"])) == [6, 4]
    assert read(lab, defs, mapping=dg.SpecificPartitionsPartitionMapping([])) == []
    lab.run(defs, "scores", partition_key="1")
    assert orca.Store("store").read("lab", "scores", partition="1")["y"].to_list() == [4]


def test_a_derived_source_takes_all_partitions_of_its_origin(lab):
    defs = lab.definitions(partitions=("trial", TRIALS))
    for key in "01":
        lab.run(defs, partition_key=key)
    with orca.Pipeline("next", "store") as pipeline:
        orca.DerivedSource(("lab", "scores"), source_id="taken")
    lab.run(build_definitions(pipeline), job="next_job")
    assert orca.Store("store").read("next", "taken")["y"].to_list() == [2, 4]


def test_a_store_that_dagster_did_not_last_write_gives_what_it_published(lab):
    defs = lab.definitions()
    lab.pipeline().run()
    assert (
        read(lab, defs) == defs.load_asset_value(["lab", "scores"])["y"].to_list() == [2, 6, 4, 8]
    )
    lab.write(9)
    lab.run(defs, settings={"store": "prod"})
    assert (read(lab, defs), read(lab, defs, settings={"store": "prod"})) == ([2, 6, 4, 8], [18])


def test_another_code_location_finds_the_rows_by_the_key_alone(lab):
    class Prefixed(OrcaTranslator):
        def get_asset_spec(self, node):
            return dg.AssetSpec(["x", f"the_{node.label}"])

    lab.run(lab.definitions(translator=Prefixed()))
    scores = dg.AssetSpec(["x", "the_scores"]).with_io_manager_key("orca_io_manager")
    resources = {"orca": OrcaResource(), "orca_io_manager": orca_io_manager}
    assert read(lab, dg.Definitions([scores], resources=resources), scores.key.path) == [2, 6, 4, 8]


def test_rows_that_were_collected_are_asked_for_again(lab):
    defs = lab.definitions()
    lab.run(defs)
    lab.write(9)
    lab.pipeline().run()
    orca.Store("store").gc("0s")
    with pytest.raises(orca.NotFoundError, match=r"lab/scores\. Materialise that asset again"):
        read(lab, defs)
