from dataclasses import dataclass

import polars as pl
import pyarrow as pa
import pytest

from orca_core.errors import InputValidationError, SourceError, UnsupportedTypeError
from orca_core.hashing.columns import hash_rows
from orca_core.model.datagrams import Data, Datagram, Tag
from orca_core.model.files import File
from orca_core.model.schema import Schema


@dataclass
class Point:
    x: float


def test_dict_and_arrow_forms_agree():
    values = {"b": [1.5], "a": 1}
    from_dict, from_arrow = Datagram(values), Datagram(pa.RecordBatch.from_pylist([values]))
    assert from_dict == from_arrow == values
    assert from_dict.as_table() == from_arrow.as_table() == pa.Table.from_pylist([values])
    assert from_dict.schema() == from_arrow.schema() == {"a": int, "b": list[float]}
    header = [["a", "int64"], ["b", {"list": "float64"}]]
    expected = hash_rows([pl.Series([1]), pl.Series([[1.5]])], header)[0]
    assert from_dict.content_hash().digest == from_arrow.content_hash().digest == expected


def test_a_schema_gives_arrow_values_their_types():
    row = Datagram(pa.table({"p": [{"x": 1}]}), Schema(p=Point, q=int, optional_fields=["q"]))
    assert row.as_dict() == {"p": Point(1.0)}


def test_a_row_does_not_share_its_dict():
    values = {"a": 1}
    row = Datagram(values, Schema(a=int))
    values["a"] = row.as_dict()["a"] = 2
    assert row["a"] == 1
    with pytest.raises(TypeError):
        row["a"] = 2


def test_hidden_columns_show_on_request_and_are_not_hashed():
    tag = Tag({"a": 1, "__note": "n"}, system_tags={"_tag_record_id::s": "a=1"})
    assert {tag} == {Tag({"a": 1})}
    assert tag.content_hash() == Tag({"a": 1}).content_hash()
    assert tag.as_dict({"meta": True}) == {"a": 1, "__note": "n"}
    names = ["a", "_tag_record_id::s", "__note", "_context_key", "_content_hash"]
    table = tag.as_table(all_info=True)
    assert table.column_names == list(tag.schema(all_info=True)) == names
    assert Tag(table).as_dict(all_info=True) == tag.as_dict(all_info=True)
    assert tag.drop("a").with_meta(more=1).as_table(all_info=True).shape == (1, 5)


def test_source_info_is_lazy_and_follows_its_values():
    calls = []

    def tokens():
        calls.append(1)
        return {"a": "s::a", "b": "s::b"}

    data = Data({"a": 1, "b": 2}, schema=Schema(a=int, b=int), source_info=tokens)
    assert (data.as_table().num_columns, calls) == (2, [])
    assert data.rename({"a": "b", "b": "a"}).source_info() == {"b": "s::a", "a": "s::b"}
    assert data.select("b").as_dict({"source": True}) == {"b": 2, "_source_b": "s::b"}
    assert data.update(a=5).source_info() == {"a": None, "b": "s::b"}
    assert data.drop("a").with_columns(a="x").source_info() == {"a": None, "b": "s::b"}
    assert (data, calls) == ({"a": 1, "b": 2}, [1])


def test_files_are_hashed_by_content(tmp_path):
    def hashed(name, text=None):
        if text:
            (tmp_path / name).write_text(text)
        return Data({"file": File(tmp_path / name)}).content_hash()

    assert hashed("a", "same") == hashed("b", "same") != hashed("c", "other")
    with pytest.raises(SourceError, match="does not exist"):
        hashed("missing")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Datagram(pa.table({"a": [1, 2]})), "one row"),
        (lambda: Datagram([1]), "not from list"),
        (lambda: Datagram({"a": 1}, {"a": int, "b": int}), "lacks"),
        (lambda: Datagram({"a": 1, "b": 1}, {"a": int}), "no column 'b'"),
        (lambda: Datagram({"a": 1, "_context_key": "old"}), "context"),
        (lambda: Datagram({"a": 1}).update(b=1), "no column 'b'"),
        (lambda: Datagram({"a": 1}).update(a=1.5), "Column 'a'"),
        (lambda: Datagram({"a": 1}).with_columns(a=1), "exist already"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises((InputValidationError, UnsupportedTypeError), match=message):
        build()
