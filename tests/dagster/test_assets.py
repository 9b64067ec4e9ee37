import re
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest

import orca_core as orca
from orca_dagster import (
    OrcaResource,
    OrcaTranslator,
    build_definitions,
    orca_assets,
    orca_io_manager,
)

LABELS = ["samples", "scores", "groups", "totals"]


def unsynced(lab, defs):
    """What the UI marks."""
    graph = defs.resolve_asset_graph()
    resolver = CachingStaleStatusResolver(lab.instance, graph, LoadingContextForTest(lab.instance))
    statuses = {label: resolver.get_status(dg.AssetKey(["lab", label])) for label in LABELS}
    return [label for label, status in statuses.items() if status is StaleStatus.STALE]


def test_only_new_arguments_are_computed(lab):
    defs = lab.definitions()
    assert lab.materialised(lab.run(defs)) == LABELS
    assert (sorted(lab.calls), lab.totals()) == ([1, 2, 3, 4], {"a": 8, "b": 12})
    lab.run(defs)
    assert lab.calls == []
    lab.write(1, 9, 3)
    result = lab.run(defs)
    assert (lab.calls, lab.totals()) == ([9], {"a": 8, "b": 18})
    shown = lab.metadata("scores")
    assert [shown[name] for name in ("dagster/row_count", "computed", "cached")] == [3, 1, 2]
    assert "samples" in shown["why"]
    assert orca.Store("store").runs("lab")[-1].run_id == result.run_id


def test_dagster_and_a_plain_run_agree(lab):
    lab.run(lab.definitions())
    pipeline = lab.pipeline()
    report = pipeline.run(store="other")
    for label in LABELS:
        shown = lab.metadata(label)
        assert shown["orca/snapshot"] == report[label].snapshot
        assert shown["orca/pipeline_hash"] == pipeline[label].pipeline_hash().to_hex()
        assert shown["orca/content_hash"] == pipeline[label].content_hash().to_hex()


def test_definitions_load_without_the_source_and_its_step_says_what_is_missing(lab):
    lab.file.unlink()
    defs = lab.definitions()
    dg.Definitions.validate_loadable(defs)
    result = lab.run(defs, raise_on_error=False)
    assert "samples.csv" in result.failure_data_for_node("lab__samples").error.message
    assert not Path("store").exists()


def test_a_subset_runs_without_its_inputs(lab):
    defs = lab.definitions()
    lab.run(defs, "samples")
    lab.write(7, 8)
    assert lab.materialised(lab.run(defs, "scores")) == ["scores"]
    assert sorted(lab.calls) == [1, 2, 3, 4]


def test_unsynced_follows_data_and_code_but_not_runs(lab):
    defs = lab.definitions()
    lab.run(defs)
    lab.file.write_text(lab.file.read_text() + "\n")
    lab.run(defs, "samples")
    assert unsynced(lab, defs) == []
    assert unsynced(lab, build_definitions(lab.pipeline(gain=3))) == ["scores"]
    lab.write(5, 2, 3, 4)
    lab.run(defs, "samples")
    assert unsynced(lab, defs) == ["scores"]
    lab.run(defs)
    assert unsynced(lab, defs) == []


def test_one_definition_serves_two_stores(lab, monkeypatch):
    defs = lab.definitions(resource=OrcaResource(store=dg.EnvVar("LAB_STORE")))
    for store, values in [("dev", (1, 2)), ("prod", (1, 5))]:
        monkeypatch.setenv("LAB_STORE", store)
        lab.write(*values)
        lab.run(defs)
    assert (lab.totals("dev"), lab.totals("prod")) == ({"a": 2, "b": 4}, {"a": 2, "b": 10})
    assert not Path("store").exists()


@pytest.mark.parametrize(
    ("settings", "tried"), [({"limit": 1}, [1]), ({"where": {"subject": "b"}}, [2, 4])]
)
def test_a_trial_keeps_its_results_but_materialises_no_partial_node(lab, settings, tried):
    defs = lab.definitions()
    result = lab.run(defs, settings=settings)
    assert (lab.materialised(result), sorted(lab.calls)) == (["samples"], tried)
    (seen,) = result.asset_observations_for_node("lab__scores")
    assert seen.metadata["trial/computed"].value == len(tried)
    assert re.search(r"totals +function +(partial|blocked)", lab.log(result))
    lab.run(defs)
    assert sorted(lab.calls + tried) == [1, 2, 3, 4]


def test_workers_make_the_calls_in_other_processes(lab):
    lab.run(lab.definitions(), settings={"workers": 2})
    assert (lab.calls, lab.metadata("scores")["computed"]) == ([], 4)


def test_a_translator_sets_conventions_and_lineage_follows_its_keys(lab):
    class Team(OrcaTranslator):
        def get_asset_spec(self, node):
            spec = super().get_asset_spec(node)
            spec = spec.replace_attributes(key=spec.key.with_prefix("x"), group_name="science")
            return spec.merge_attributes(owners=["team:lab"], tags={"tier": "1"})

        def get_op_tags(self, node):
            return {"kind": node.kind}

        def get_pool(self, node):
            return "gpu" if node.label == "scores" else None

    pipeline = lab.pipeline()
    scores = orca_assets(pipeline, translator=Team())[1]
    (spec,) = scores.specs
    assert (spec.key.path, spec.group_name) == (["x", "lab", "scores"], "science")
    assert (spec.owners, spec.tags["tier"], spec.kinds) == (["team:lab"], "1", {"orca", "python"})
    assert [dep.asset_key.path for dep in spec.deps] == [["x", "lab", "samples"]]
    assert (scores.op.pool, scores.op.tags) == ("gpu", {"kind": "function"})
    with orca.Pipeline("next", "store") as following:
        orca.DerivedSource(("lab", "totals"))
    (derived,) = orca_assets(following, translator=Team())
    assert derived.dependency_keys == {dg.AssetKey(["x", "lab", "totals"])}


def test_any_names_make_distinct_assets():
    with orca.Pipeline("my lab", "store") as pipeline:
        for label in ("a b", "a/b", "a-b", "été"):
            orca.DictSource([{"k": 1, "v": label}], ["k"], label=label).select_data_columns("v")
    dg.Definitions.validate_loadable(build_definitions(pipeline))
    resources = {"orca": OrcaResource(), "orca_io_manager": orca_io_manager}
    result = dg.materialize(orca_assets(pipeline), resources=resources)
    assert len(result.get_asset_materialization_events()) == 8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"producer": {}}, "no option 'producer'"),
        ({"producers": {"scores": "x"}}, r"sources of 'lab' are \['samples'\]"),
        ({"inputs": {"samples": "x"}}, "DatasetSource"),
        ({"partitions": ("day", dg.StaticPartitionsDefinition(["1"]))}, "has the tag 'day'"),
    ],
)
def test_options_that_do_not_fit_are_refused(lab, options, message):
    with pytest.raises(orca.InputValidationError, match=message):
        lab.definitions(**options)


def test_a_trial_on_a_misspelt_tag_calls_nothing(lab):
    with pytest.raises(dg.Failure, match=r"'subjekt'.*\['subject', 'trial'\]"):
        lab.run(lab.definitions(), settings={"where": {"subjekt": "a"}})
    assert lab.calls == []


def test_storage_options_come_from_the_environment_and_stay_out_of_the_run(lab, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "hunter2")
    options = {"aws_secret_access_key": dg.EnvVar("LAB_KEY")}
    resource = OrcaResource(store="prod", storage_options=options)
    resolved = resource.process_config_and_initialize().override()
    assert resolved.place.options == {"aws_secret_access_key": "hunter2"}
    result = lab.run(lab.definitions(resource=resource))
    snapshot = lab.instance.get_job_snapshot(result.dagster_run.job_snapshot_id)
    assert "hunter2" not in lab.log(result) + dg.serialize_value(snapshot)
