"""What each kind of node keeps, and what pipelines share."""

from pathlib import Path

import polars as pl
import pytest

import orca_core as orca

CALLS = []


@pytest.fixture(autouse=True)
def _no_calls_yet():
    CALLS.clear()


def numbers(values, name="a", **options):
    rows = [{"k": k, "x": x} for k, x in values.items()]
    return orca.DictSource(rows, "k", source_id=name, **options)


@orca.function_pod(output_keys="y")
def double(x: int) -> int:
    CALLS.append(x)
    return x * 2


def doubled(values, pipeline="p", source="a", **options):
    with orca.Pipeline(pipeline, **options):
        return double.pod(numbers(values, source))


def test_pipelines_share_results_whatever_their_tags():
    assert doubled({1: 1, 2: 2}).column("y") == [2, 4]
    assert doubled({7: 2, 8: 3}, "other", "b").column("y") == [4, 6]
    assert CALLS == [1, 2, 3]


def test_a_function_database_serves_several_stores():
    for store in ("one", "two"):
        assert doubled({1: 1}, store=store, function_database="shared").run().computed == (
            store == "one"
        )
        assert orca.Store(store).read("p", "double").rows() == [(1, 2)]
    assert doubled({1: 1}, store="shared").column("y") == [2]
    assert CALLS == [1]


def test_history_shows_every_source_of_one_schema_and_the_node_only_its_own():
    doubled({1: 1}, source="y2023").run()
    doubled({1: 2}, source="y2023").run()
    latest = doubled({1: 5}, "other", "y2024")
    assert latest.column("y") == [10]
    history = latest.history().select(pl.selectors.starts_with("_tag_source_id"), "y")
    assert sorted(history.rows()) == [("y2023", 2), ("y2023", 4), ("y2024", 10)]


@pytest.mark.parametrize(("mode", "expected"), [("current", [5]), ("cumulative", [1, 5, 2])])
def test_a_source_records_everything_and_yields_it_if_asked(mode, expected):
    for values in ({1: 1, 2: 2}, {1: 5}, {1: 5}):
        with orca.Pipeline("p") as pipeline:
            double.pod(numbers(values, mode=mode))
        pipeline.run()
    assert pipeline.a.column("x") == expected
    assert pipeline.double.column("y") == [x * 2 for x in expected]
    assert sorted(pipeline.a.history()["x"]) == CALLS == [1, 2, 5]


def joined(values, mode):
    with orca.Pipeline("p") as pipeline:
        other = orca.DictSource([{"k": 1, "z": 0}, {"k": 2, "z": 0}], "k", source_id="b")
        double.pod(numbers(values).join(other, cache_mode=mode))
    return pipeline


def test_an_operator_keeps_nothing_by_default():
    (pipeline := joined({1: 1}, orca.CacheMode.OFF)).run()
    with pytest.raises(orca.InputValidationError, match="cache_mode='log'"):
        pipeline.join.history()
    with pytest.raises(orca.InputValidationError, match="nothing to replay"):
        joined({1: 1}, "replay").run()


def test_a_log_records_each_row_once_and_only_replay_yields_it():
    for values in ({1: 1, 2: 2}, {1: 5, 2: 2}, {1: 1}):
        logged = joined(values, orca.CacheMode.LOG)
        assert logged.join.column("x") == list(values.values())
    assert sorted(logged.join.history()["x"]) == [1, 2, 5]

    replayed = joined({2: 9}, orca.CacheMode.REPLAY)
    rows = replayed.double.to_polars()
    assert sorted(rows.rows()) == [(1, 2), (1, 10), (2, 4)]
    assert orca.Store().read("p", "double").equals(rows)
    for node in (replayed.join, replayed.double):
        tags, data = node.output_schema(all_info=True)
        assert node.as_table(all_info=True).schema == (tags | data).to_arrow()

    joined({2: 9}, "log").run()
    assert sorted(replayed.double.column("y")) == [2, 4, 10, 18]


@pytest.mark.parametrize("store", [None, "elsewhere"])
def test_a_node_of_another_pipeline_is_brought_up_to_date_as_an_input(store):
    Path("a.csv").write_text("k,x\n1,1\n")
    with orca.Pipeline("first") as first:
        double.pod(orca.CSVSource("a.csv", "k"))
    first.run()
    with orca.Pipeline("second", store) as second:
        total = first.double.group_by(label="total")
    assert total.column("y") == [[2]]
    Path("a.csv").write_text("k,x\n1,1\n2,2\n")
    assert second.run()["first/double"].computed == 1
    assert (total.column("y"), list(second), CALLS) == ([[2, 4]], ["total"], [1, 2])


@pytest.mark.parametrize("store", [None, "elsewhere"])
@pytest.mark.parametrize("operator", [False, True])
def test_a_derived_source_reads_what_was_published_and_never_runs_its_origin(operator, store):
    with orca.Pipeline("first") as first:
        origin = double.pod(numbers({1: 1, 2: 2}))
        origin = origin.filter(pl.col("y") > 0) if operator else origin
    with orca.Pipeline("second", store) as second:
        derived = origin.as_source("ys")
    with pytest.raises(orca.NotFoundError):
        second.run()
    first.run()
    with first:
        numbers({1: 7})
    assert (derived.column("y"), CALLS) == ([2, 4], [1, 2])
    first.run()
    assert derived.to_polars(columns={"source": True}).rows() == [(1, 14, "ys::k=1::y")]
    assert derived.pipeline_hash() == orca.DictSource([{"k": 0, "y": 0}], "k").pipeline_hash()
    assert derived.content_hash() == origin.content_hash()
    assert pl.read_delta(derived.table_path).rows() == [(1, 14)]


def test_a_derived_source_waits_for_an_origin_in_its_own_run():
    with orca.Pipeline("p") as pipeline:
        double.pod(double.pod(numbers({1: 1})).as_source("ys").map_data({"y": "x"}), label="again")
    assert pipeline.again.column("y") == [4]
    assert sorted(pipeline.sources) == ["a", "ys"]
