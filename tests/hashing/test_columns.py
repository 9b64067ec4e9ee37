import math
import struct
from datetime import date, datetime
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from xxhash import xxh3_128_intdigest

import orca_core as orca
from orca_core.hashing import columns
from orca_core.hashing.columns import digest_rows, hash_rows, sum_hashes
from orca_core.hashing.values import hash_value

GOLDEN = [
    (True, "6c42caa23322dd387004b8bf9963d2df"),
    (-1, "8364c12d86b462e0f882985528a8389e"),
    (-0.0, "02a671db46b64b5190f8c4edfe1b9263"),
    ("é", "7522aa50f1c33d3289a2b217f509ae33"),
    (b"a", "e31b0b74b72d26de51c073614f059e7c"),
    (date(2024, 1, 2), "7e5748f05b767033524af34dabb20385"),
    (datetime(2024, 1, 2, 3), "c4f1c914ed726c0ab18db44829ab2fe3"),
    (Decimal("-1.50"), "c7c1e1897c44419e3d602c680af8476c"),
    ([1, None], "686e2754b92d9828d36b8805115e5677"),
    ({"a": ["b"]}, "f89b57fb98b7a71a6c0cb045cd381b17"),
]


def documented(cells, seed=0):
    """docs/hashing.md, one row at a time. Each cell is (kind, value)."""
    nulls = sum(1 << at for at, (_, value) in enumerate(cells) if value is None)
    encoded = struct.pack("<q", nulls) + b"".join(cell(*each) for each in cells)
    return xxh3_128_intdigest(encoded, seed)


def cell(kind, value):
    if kind == "int":
        return struct.pack("<q", value or 0)
    if kind == "float":
        return struct.pack("<d", 0 if value is None else math.nan if value != value else value)
    if value is None:
        return bytes(16)
    if kind == "floats":
        items = b"".join(cell("float", item) for item in value)
        digest = documented([("bytes", items), ("bytes", bytes(item is None for item in value))])
    elif kind == "pair":
        digest = documented([("int", value["a"]), ("str", value["b"])])
    else:
        digest = xxh3_128_intdigest(value.encode() if kind == "str" else value)
    return digest.to_bytes(16, "little")


INT, FLOAT, STR = (
    st.none() | s for s in (st.integers(-(2**63), 2**63 - 1), st.floats(), st.text())
)
KINDS = {
    "int": (INT, pl.Int64),
    "float": (FLOAT, pl.Float64),
    "str": (STR, pl.String),
    "floats": (st.none() | st.lists(FLOAT, max_size=3), pl.List(pl.Float64)),
    "pair": (
        st.none() | st.fixed_dictionaries({"a": INT, "b": STR}),
        pl.Struct({"a": pl.Int64, "b": pl.String}),
    ),
}


@given(st.lists(st.tuples(*(values for values, _ in KINDS.values())), min_size=2, max_size=6))
def test_rows_are_hashed_as_documented_however_they_are_chunked(rows):
    series = [pl.Series([r[at] for r in rows], dtype=d) for at, (_, d) in enumerate(KINDS.values())]
    seed = hash_value("header").to_int() % 2**64
    expected = [documented(list(zip(KINDS, row, strict=True)), seed) for row in rows]
    assert digest_rows(series, "header").to_list() == expected
    assert digest_rows([s[1:] for s in series], "header").to_list() == expected[1:]
    chunked = [pl.concat([s[:1], s[1:]], rechunk=False) for s in series]
    assert digest_rows(chunked, "header").to_list() == expected


@pytest.mark.parametrize(("value", "digest"), GOLDEN)
def test_golden_vectors(value, digest):
    assert hash_rows([pl.Series([value])], "header")[0].hex() == digest


def test_a_large_table_is_hashed_in_slices_with_the_same_result(monkeypatch):
    series = [pl.int_range(1000, eager=True), pl.Series(["constant"])]
    whole = digest_rows(series, None, 1000)
    monkeypatch.setattr(columns, "_SLICE_BYTES", 300)
    assert digest_rows(series, None, 1000).equals(whole)
    assert whole.n_unique() == 1000


def test_a_null_is_seen_in_any_of_many_columns():
    series = [pl.Series([None if row == at else 0 for row in range(130)]) for at in range(130)]
    assert digest_rows(series, None).n_unique() == 130


def test_a_sum_is_updated_by_difference():
    digests = digest_rows([pl.int_range(100, eager=True)], None)
    assert (sum_hashes(digests) - sum_hashes(digests[:10])) % 2**128 == sum_hashes(digests[10:])


def test_arrow_layouts_and_row_order_play_no_part_in_a_content_hash():
    def content(texts, keys=(1, 2, 3)):
        return orca.ArrowTableSource(pa.table({"k": list(keys), "v": texts}), "k").content_hash()

    texts = pa.array(["a", None, "c"])
    same = [
        content(texts.cast(pa.large_string())),
        content(texts.cast(pa.string_view())),
        content(texts.dictionary_encode()),
        content(pa.chunked_array([texts[:1], texts[1:]])),
        content(pa.array(["z", "a", None, "c"])[1:]),
        content(texts[::-1], (3, 2, 1)),
    ]
    assert set(same) == {content(texts)}
    assert content(pa.array(["a", "", "c"])) != content(texts)
    assert content(pa.array([0.0, 1, 2])) != content(pa.array([-0.0, 1, 2]))
