"""What the property tests do not reach: refusals, large inputs, and rules of provenance."""

import re
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

import orca_core as orca
from orca_core import InputValidationError


def table(name, tags="k", **columns):
    return orca.DataFrameSource(columns, tags, source_id=name)


def system_tags(stream):
    shown = stream.to_polars(columns={"system_tags": True})
    return shown.select(pl.selectors.starts_with("_tag_")).to_dict(as_series=False)


def sources(stream, name):
    return stream.to_polars(columns={"source": True})[f"_source_{name}"].to_list()


@pytest.fixture
def a():
    return table("a", k=[1, 2, 3], x=[30, 10, 20])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a.join(a), "data column 'x'.*MergeJoin"),
        (lambda a: a.join(table("b", "j", j=[1], y=[1])), "share no tag.*cross=True"),
        (lambda a: a.join(table("b", k=["1"], y=[1])), "'k' holds .* in one input"),
        (lambda a: a.join(table("b", ["k", "x"], k=[1], x=[1])), "Two columns would be named 'x'"),
        (lambda a: a.join(pl.DataFrame()), "takes streams.*DataFrameSource"),
        (lambda a: a.merge_join(table("b", k=[1], x=["1"])), "cannot merge 'x'"),
        (lambda a: a.semi_join(table("b", "j", j=[1])), "share no column"),
        (lambda a: a.union(table("b", k=[1], y=[1])), "need the same columns"),
        (lambda a: a.select_data_columns("xx"), "Did you mean 'x'"),
        (lambda a: a.drop_tag_columns("x"), "No tag column 'x'"),
        (lambda a: a.map_data({"x": "k"}), "Two columns would be named 'k'"),
        (lambda a: a.map_data({"x": "_source_x"}), "needs another name"),
        (lambda a: a.group_by("x"), r"data_as_tags\('x'\)"),
        (lambda a: a.explode("x"), "needs a list"),
        (lambda a: a.batch(-1), "batch_size is -1"),
        (lambda a: a.batch().data_as_tags("x"), "a tag is a single plain value"),
        (lambda a: a.filter("x > 1"), "takes Polars expressions"),
        (lambda a: a.filter(pl.col("x")), "must give booleans"),
        (lambda a: a.filter(pl.col("y") > 1), "No column 'y'"),
        (lambda a: a.batch(cache_mode="on"), "'off', 'log' or 'replay'"),
        (lambda a: a.batch(label=3), "A label is text"),
        (lambda a: orca.SemiJoin()(a), "takes 2 streams, not 1"),
        (lambda a: orca.Join()(), "takes 1 stream or more"),
    ],
)
def test_a_wiring_mistake_is_refused_when_it_is_declared(a, call, message):
    with pytest.raises(InputValidationError, match=message):
        call(a)


def test_mistakes_that_depend_on_the_rows_name_the_node(a):
    twice = table("b", k=[1, 1, 2], y=[1, 2, 3])
    assert twice.join(a).column("x") == [30, 30, 10]
    with pytest.raises(InputValidationError, match=r"'pairs'.*\{'k': 1\}.*many_to_many"):
        twice.join(twice.map_data({"y": "z"}), label="pairs").to_polars()
    with pytest.raises(InputValidationError, match="differ in length at row 1"):
        table("c", k=[1, 2], x=[[1], [1]], y=[[1], []]).explode("x", "y").to_polars()
    with pytest.raises(InputValidationError, match="one boolean for each"):
        a.filter(pl.col("x").head(2) > 0).to_polars()


def test_lenient_choices_and_cross_joins(a):
    assert a.select_data_columns("x", "y", strict=False).keys() == (("k",), ("x",))
    assert a.drop_tag_columns("y", strict=False).keys() == (("k",), ("x",))
    crossed = a.join(table("b", "j", j=[1, 2], y=[5, 6]), cross=True)
    assert crossed.column("y") == [5, 5, 5, 6, 6, 6]


def test_a_join_widens_keys_and_reports_rows_without_a_partner(a):
    small = orca.DictSource([{"k": 3, "y": 0}, {"k": 9, "y": 1}], "k", schema={"k": np.int8})
    joined = a.join(small)
    assert joined.output_schema()[0] == {"k": int}
    assert (joined.column("x"), joined.run()["join"].unmatched) == ([20], 3)


def test_float_keys_match_alike_on_one_column_and_on_two():
    left = table("a", ["k", "j"], k=[0.0, float("nan"), None], j=[1] * 3, x=[1, 2, 3])
    right = table("b", ["k", "j"], k=[-0.0, float("nan"), None], j=[1] * 3)
    for other in (right, right.drop_tag_columns("j")):
        assert left.semi_join(other).column("x") == left.join(other).column("x") == [1, 2]
        assert left.anti_join(other).column("x") == [3]


def test_the_last_batch_comes_last():
    rows = table("a", ["k", "j"], k=[1] * 3, j=[1, 2, 3], x=[1, 2, 3])
    assert rows.batch(2).column("x") == [[1, 2], [3]]
    assert rows.batch(2).map_tags({"j": "z"}).column("x") == [[1, 2], [3]]


def test_merged_values_are_sorted_with_their_sources(a):
    merged = a.merge_join(table("b", k=[1, 2], x=[5, 50]))
    assert merged.column("x") == [[5, 30], [10, 50]]
    assert sources(merged, "x") == [["b::k=1::x", "a::k=1::x"], ["a::k=2::x", "b::k=2::x"]]
    nine, ten = (
        orca.DictSource([{"k": 1, "x": Decimal(n)}], "k", schema={"x": Decimal}) for n in (9, 10)
    )
    assert ten.merge_join(nine).column("x") == [[9, 10]]


def test_source_info_survives_renames_moves_and_groups(a):
    moved = a.map_data({"x": "y"}).data_as_tags("y").tags_as_data("y").filter(where={"k": [1, 2]})
    assert sources(moved, "y") == ["a::k=1::x", "a::k=2::x"]
    assert sources(moved.group_by().explode("y"), "y") == ["a::k=1::x", "a::k=2::x"]


def test_a_union_of_grouped_and_plain_lists_keeps_each_origin(a):
    @orca.function_pod(output_keys="x")
    def arrays(x: int) -> list[np.ndarray]:
        return [np.array([x])] * 2

    @orca.function_pod(output_keys="x")
    def array(x: int) -> np.ndarray:
        return np.array([x])

    with orca.Pipeline("p"):
        items = arrays.pod(a).union(array.pod(a).group_by("k")).explode("x")
    owners = [token.partition("@")[0] for token in sources(items, "x")]
    assert sorted(zip(owners, map(list, items.column("x")), strict=True)) == [
        *(("array", [x]) for x in (10, 20, 30)),
        *(("arrays", [x]) for x in (10, 10, 20, 20, 30, 30)),
    ]


def test_system_tags_are_preserved_extended_and_evolved(a):
    own = system_tags(a)
    assert list(own.values()) == [["a"] * 3, ["k=1", "k=2", "k=3"]]
    assert system_tags(a.map_tags({"k": "j"}).drop_data_columns("x")) == own
    assert system_tags(a.batch()) == {name: [values] for name, values in own.items()}

    first = a.join(table("b", k=[1], y=[1]))
    second = first.join(table("c", k=[1], z=[1]))
    inner, outer = (stream.pipeline_hash().to_hex()[:8] for stream in (first, second))
    pattern = rf"{re.escape(next(iter(own)))}::{inner}:[01]::{outer}:[01]"
    assert [v for name, v in system_tags(second).items() if re.fullmatch(pattern, name)] == [["a"]]


def test_a_group_is_one_record_once_its_rows_are_repeated():
    rows = table("a", ["k", "j"], k=[1, 1, 2], j=[1, 2, 1], x=[1, 2, 3])
    groups = rows.group_by("k").select_data_columns("x").map_data({"x": "all"})
    for repeated in (rows.join(groups), groups.explode("all", index_tag="n")):
        (ids,) = (v for v in system_tags(repeated).values() if v[0].startswith("group="))
        assert len(set(zip(repeated.column("k"), ids, strict=True))) == len(set(ids)) == 2
    beside = groups.join(table("b", k=[1, 2], y=[0, 0]))
    assert [["k=1,j=1", "k=1,j=2"], ["k=2,j=1"]] in system_tags(beside).values()


def test_settings_and_sides_are_identity_and_labels_are_not(a):
    b = table("b", k=[1], y=[1])
    streams = [a.batch(1), a.batch(2), a.semi_join(b), b.semi_join(a), a.anti_join(b)]
    streams += [a.filter(pl.col("x") > n) for n in (1, 2)] + [a.filter(where={"x": 1})]
    assert len({stream.pipeline_hash() for stream in streams}) == len(streams)
    assert a.batch(1, label="other").content_hash() == streams[0].content_hash()
    assert orca.Batch(2).identity_structure()[1]["batch_size"] == 2
    assert (
        orca.Batch(2).content_hash() == orca.Batch(2).pipeline_hash() != orca.Batch().content_hash()
    )


def test_the_fast_paths_for_large_tables_agree_with_polars():
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        {"k": random.permutation(9000), "g": random.integers(0, 9, 9000), "x": random.random(9000)}
    ).with_columns(g=pl.when(pl.col("g") > 0).then("g"))
    rows = orca.DataFrameSource(frame, "k", source_id="a")
    by_group = frame.sort("g", "k", nulls_last=True)
    assert rows.data_as_tags("g").to_polars().equals(by_group)
    assert rows.data_as_tags("g").drop_tag_columns("k").column("x") == by_group["x"].to_list()
    doubled = rows.union(orca.DataFrameSource(frame, "k", source_id="b")).filter(pl.col("x") > 0.3)
    kept = frame.filter(pl.col("x") > 0.3).sort("k")["k"]
    ids = [v for name, v in system_tags(doubled).items() if name.startswith("_tag_record")]
    assert ids[0] == [each for k in kept for each in (f"k={k}", None)]
    assert ids[1] == [each for k in kept for each in (None, f"k={k}")]
    lists = orca.DataFrameSource(frame.select("k", x=pl.concat_list("x", "k")), "k", source_id="c")
    ids = list(system_tags(lists.explode("x")).values())[1]
    assert ids == [f"k={k}" for k in range(9000) for _ in range(2)]
