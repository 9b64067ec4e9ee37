import pyarrow as pa
import pytest

from orca_core.errors import InputValidationError
from orca_core.model.context import CONTEXT_KEY, DataContext, DataContextMixin


def test_another_context_key_is_refused():
    context = DataContextMixin().data_context
    context.check(CONTEXT_KEY)
    with pytest.raises(InputValidationError, match="'orca:old'"):
        context.check("orca:old")


def test_tables_hash_by_their_rows():
    hashed = DataContext.default().arrow_hasher
    table = pa.table({"a": [1, 2], "b": ["x", "y"]})
    same = pa.record_batch({"b": pa.array(["y", "x"]).dictionary_encode(), "a": [2, 1]})
    others = [pa.table({"a": [1, 2], "b": ["y", "x"]}), table[:1], table[:0]]
    assert hashed(table) == hashed(same)
    assert len(set(map(hashed, [table, *others]))) == 4


def test_type_converter():
    converter = DataContext.default().type_converter
    assert converter.to_python(converter.to_arrow(dict[str, float])) == dict[str, float]
