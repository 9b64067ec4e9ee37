from enum import Enum
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import orca_core as orca


def scores(name="a", values=(30, 10, 20)):
    return orca.DataFrameSource({"k": range(len(values)), "x": values}, "k", source_id=name)


class Top(orca.UnaryOperator):
    def __init__(self, count):
        self.count = count

    def static_process(self, stream):
        return stream.to_polars().top_k(self.count, by="x")


def test_rows_keep_their_provenance_and_are_read_without_the_code():
    with orca.Pipeline("p") as pipeline:
        top = Top(2)(scores())
    shown = top.to_polars(all_info=True)
    assert shown["_source_x"].to_list() == ["a::k=0::x", "a::k=2::x"]
    assert top.keys(all_info=True)[0][1:] == scores().keys(all_info=True)[0][1:]
    assert list(pipeline) == ["a", "top"]
    assert orca.Store().read("p", "top").rows() == [(0, 30), (2, 20)]


def test_attributes_are_identity_as_they_are_at_each_run():
    operator = Top(1)
    with orca.Pipeline("p"):
        top = operator(scores())
    before = operator.content_hash()
    assert top.column("x") == [30]
    operator.count = 2
    assert top.column("x") == [30, 20]
    assert before != operator.content_hash() == Top(2).content_hash()


def test_types_that_polars_cannot_show_come_back():
    class Side(Enum):
        LEFT = "l"

    Path("f").write_text("")
    rich = {"side": Side.LEFT, "file": orca.File("f"), "vector": np.ones(2)}
    source = orca.DictSource([{"k": k, "x": k, **rich} for k in range(3)], "k")
    top = Top(1)(source)
    assert top.output_schema() == source.output_schema()
    ((_, data),) = top
    assert (data["side"], data["file"]) == (Side.LEFT, orca.File("f"))
    assert data.source_info()["vector"].endswith("::k=2::vector")


def test_an_operator_that_needs_rows_declares_its_schema():
    class Best(orca.UnaryOperator):
        def static_process(self, stream):
            tags, data = max(stream, key=lambda row: row[1]["x"])
            return [{"winner": tags["k"], **data}]

    class DeclaredBest(Best):
        def output_schema(self, stream):
            return {"winner": int}, stream.output_schema()[1]

    with pytest.raises(ValueError, match="given empty streams"):
        Best()(scores())
    best = DeclaredBest()(scores())
    assert (best.keys(), best.to_polars().rows()) == ((("winner",), ("x",)), [(0, 30)])


def test_columns_must_not_depend_on_the_rows():
    class Fickle(orca.UnaryOperator):
        def static_process(self, stream):
            return stream if stream.column("x") else stream.drop_data_columns("x")

    with pytest.raises(orca.InputValidationError, match=r"'fickle'.*must not depend on the rows"):
        Fickle()(scores()).to_polars()


def test_partial_symmetry():
    class EitherBut(orca.NonZeroInputOperator):
        def argument_symmetry(self, streams):
            return frozenset(streams[:2]), streams[2]

        def static_process(self, first, second, unwanted):
            return first.union(second).anti_join(unwanted)

    a, b, c = scores("a", [1, 2]), scores("b", [3]), scores("c", [1])
    forth, back, other = EitherBut()(a, b, c), EitherBut()(b, a, c), EitherBut()(a, c, b)
    assert forth.column("x") == [3, 2]
    assert forth.as_table(all_info=True) == back.as_table(all_info=True)
    assert forth.content_hash() == back.content_hash() != other.content_hash()
    assert forth.identity_structure()[1] == back.identity_structure()[1]


def test_symmetry_must_cover_the_inputs():
    class Lopsided(orca.BinaryOperator):
        def argument_symmetry(self, streams):
            return [streams[0]]

        def static_process(self, left, right):
            return left

    with pytest.raises(orca.InputValidationError, match="each input once"):
        Lopsided()(scores(), scores()).to_polars()


def test_a_subclass_may_preset_a_built_in_operator_or_extend_it():
    class Pairs(orca.Batch):
        def __init__(self):
            super().__init__(2)

    class LargeOnly(orca.MapData):
        def static_process(self, stream):
            return super().static_process(stream.filter(pl.col("x") > 10))

    with orca.Pipeline("p") as pipeline:
        pairs, large = Pairs()(scores()), LargeOnly({"x": "y"})(scores())
    pipeline.run()
    assert pairs.content_hash() == scores().batch(2).content_hash()
    assert orca.Store().read("p", pairs.label)["x"].to_list() == [[30, 10], [20]]
    assert large.column("y") == [30, 20]
