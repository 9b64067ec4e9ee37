import pickle

import numpy as np
import pyarrow as pa
import pytest

from orca_core.errors import InputValidationError, UnsupportedTypeError
from orca_core.model.schema import ColumnConfig, Schema

SCHEMA = Schema({"a": int, "b": list[float], "c": str | None}, optional_fields=["c"])


def test_equals_the_plain_dict():
    assert dict(SCHEMA) == SCHEMA == {"a": int, "b": list[float], "c": str | None}
    assert Schema(a=np.int32) == {"a": int}
    assert Schema(a=np.int32) == {"a": np.int32}
    assert Schema(a=np.int32) != Schema(a=int)
    assert Schema(a=int) != {"a": complex}
    assert {pickle.loads(pickle.dumps(SCHEMA))} == {SCHEMA}


def test_select_drop_and_rename_keep_optional_fields():
    assert SCHEMA.select("c", "a") == SCHEMA.drop(["b"])
    assert SCHEMA.drop("a").required_fields == {"b"}
    assert SCHEMA.rename({"c": "d"}).optional_fields == {"d"}
    with pytest.raises(InputValidationError, match="no column 'z'"):
        SCHEMA.drop("z")
    with pytest.raises(InputValidationError, match="one name"):
        SCHEMA.rename({"a": "b"})


def test_merge():
    merged = SCHEMA | {"c": str, "d": bool}
    assert (list(merged), merged.optional_fields, merged["c"]) == (list("abcd"), set(), str | None)
    with pytest.raises(InputValidationError, match="'a' cannot be both int64 and str"):
        SCHEMA | {"a": str}


def test_compatibility():
    assert SCHEMA.is_compatible_with({"a": int, "b": list[float], "z": str})
    assert not SCHEMA.is_compatible_with({"a": int})
    assert not SCHEMA.is_compatible_with({"a": int, "b": list[float], "c": int})


def test_the_hash_ignores_order_and_layout():
    expected = Schema(a=int, b=str).content_hash()
    assert Schema(b=pa.large_string(), a=int | None).content_hash() == expected
    assert Schema(a=np.int32, b=str).content_hash() != expected
    assert Schema(a=int, b=str, optional_fields=["a"]).content_hash() != expected


def test_display_and_arrow():
    shown = "Schema({'a': int64, 'b': list[float64], 'c': str | None}, optional_fields=['c'])"
    assert repr(SCHEMA) == shown
    assert SCHEMA.to_arrow().types == [pa.int64(), pa.list_(pa.float64()), pa.string()]


def test_a_bad_annotation_names_its_column():
    with pytest.raises(UnsupportedTypeError, match="Column 'a'"):
        Schema(a=dict)


def test_column_config():
    assert ColumnConfig.of(None) == ColumnConfig()
    assert ColumnConfig.of({"source": True}) == ColumnConfig(source=True)
    assert ColumnConfig.of(None, all_info=True) == ColumnConfig(*[True] * 6)
    with pytest.raises(InputValidationError, match="Did you mean 'source'"):
        ColumnConfig.of({"sources": True})
