import inspect
from collections.abc import Sequence
from dataclasses import dataclass, make_dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal
from uuid import UUID

import numpy as np
import numpy.typing as npt
import polars as pl
import pyarrow as pa
import pytest

from orca_core.errors import UnsupportedTypeError
from orca_core.model.files import Directory, File
from orca_core.model.types import (
    Type,
    cast,
    common_type,
    infer_type,
    map_files,
    parameter_type,
    register_type,
    type_of,
)

NAIVE, AWARE = datetime(2020, 1, 1), datetime(2020, 1, 1, tzinfo=UTC)
Colour = Enum("Colour", {"RED": "r", "BLUE": "b"})
Level = IntEnum("Level", {"LOW": 1, "HIGH": 2})
XY = pa.struct({"y": pa.int8(), "x": pa.int64()})


@dataclass
class Point:
    x: float
    y: int


@dataclass
class Tree:
    children: "list[Tree]"


def short(value):
    return str(value)[:24]


def outputs(annotation, values):
    kind = type_of(annotation)
    series, misfits = kind.from_frozen(list(map(kind.freeze, values)) if kind.freeze else values)
    return kind.to_python(series), misfits


@pytest.mark.parametrize(
    ("annotation", "good", "bad"),
    [
        (int, [1, 2.0, np.int8(3), True], [2.7, "3", None, 2**63, float("nan"), float("inf")]),
        (np.uint8, [255], [256, -1]),
        (np.uint64, [2**64 - 1, np.uint64(2**64 - 1)], [-1]),
        (int, [np.int64(2**63 - 1), 1], [np.uint64(2**63)]),
        (float, [1, 0.1, np.float16(0.1)], [2**53 + 1, -(10**30)]),
        (float, [0.5, 3, np.float32(0.1), np.int64(2)], [2**53 + 1, 10**400, "1", None, 1j]),
        (float | None, [None, 1.0], [[1.0]]),
        (np.float32, [0.5, np.float32(0.1)], [0.1, 1e300]),
        (bool, [True, np.False_], [1]),
        (str, ["a", np.str_("b")], ["\ud800", 1, b"a"]),
        (bytes, [b"a"], [bytearray(b"a")]),
        (date, [date(2020, 1, 1), np.datetime64("2020-01-01")], [NAIVE]),
        (pa.timestamp("s"), [NAIVE, np.datetime64(NAIVE, "ms")], [AWARE, datetime.max]),
        (pa.timestamp("ns", "UTC"), [AWARE], [NAIVE, AWARE.replace(year=9000)]),
        (timedelta, [timedelta(1), np.timedelta64(1, "s")], [timedelta.max, 3]),
        (pa.decimal128(3, 1), [Decimal("1.50"), 7], [Decimal("1.25"), 100, Decimal("NaN"), 0.5]),
        (list[int], [[1], []], [[1, 2.5], [None], None]),
        (dict[str, int], [{"a": 1}], [{"a": "b"}, {1: 1}, {"a": None}]),
        (Point, [Point(1, 2)], [Point(1, 2.5), Point(None, 1)]),
    ],
    ids=short,
)
def test_each_misfit_fails_alone(annotation, good, bad):
    assert outputs(annotation, good) == (good, {})
    for value in bad:
        values, misfits = outputs(annotation, [value, *good])
        assert (values, list(misfits)) == ([None, *good], [0])


def test_a_message_leads_to_the_value():
    _, misfits = outputs(list[Point], [[], [Point(1, 2), Point(1, 2.5)]])
    assert misfits[1].startswith("element 1: field 'y': expected int64, got float 2.5")


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (list[str], "abc"),
        (list[int], {1}),
        (tuple[int, int], (1,)),
        (Point, {"x": 1, "y": 2, "z": 3}),
        (Point, make_dataclass("Point", ["x", "y", "z"])(1, 2, 3)),
        (Colour, Level.LOW),
        (Literal["a"], "b"),
        (File, Directory("/data")),
        (np.ndarray, np.array([{}])),
        (np.ndarray, np.ma.array([1], mask=[True])),
        (npt.NDArray[np.float32], np.array([0.1])),
        (pl.DataFrame, pa.table({})),
    ],
    ids=short,
)
def test_freeze_refuses_what_it_would_change(annotation, value):
    with pytest.raises(UnsupportedTypeError, match="expected"):
        type_of(annotation).freeze(value)


def test_a_snapshot_is_safe_from_later_mutation():
    kind, numbers, array = type_of(tuple[dict[str, list[int]], np.ndarray]), [1], np.zeros(1)
    frozen = kind.freeze(({"a": numbers}, array))
    numbers[0] = array[0] = 9
    [(mapping, restored)] = kind.to_python(kind.from_frozen([frozen])[0])
    assert (mapping, restored.tolist(), restored.flags.writeable) == ({"a": [1]}, [0], True)


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        (Any, "whole type"),
        (dict, "whole type"),
        (list[object], "whole type"),
        (int | str, "one type"),
        (complex, "register_type"),
        (Tree, "contains itself"),
        (dict[Point, int], "keys"),
        (pa.decimal256(50, 0), "38 digits"),
        (pa.struct([]), "one field"),
        ("float", "not a type"),
    ],
    ids=short,
)
def test_unsupported_annotations_name_the_fix(annotation, message):
    with pytest.raises(UnsupportedTypeError, match=message):
        type_of(annotation)


def test_nesting_stops_at_32_levels():
    annotation, arrow, value, loop = int, pa.int64(), 1, []
    for _ in range(32):
        annotation, arrow, value = list[annotation], pa.list_(arrow), [value]
    kind = type_of(annotation)
    assert kind == type_of(arrow) == infer_type([value])
    assert kind.to_python(kind.from_python([value])) == [value]
    loop += [loop, loop]
    for read, given in [
        (type_of, list[annotation]),
        (type_of, pa.list_(arrow)),
        (infer_type, loop),
    ]:
        with pytest.raises(UnsupportedTypeError, match="32 levels"):
            read(given)


def test_a_class_counts_by_name_and_fields():
    fields = [("x", float | None), ("y", int)]
    assert type_of(make_dataclass("Point", fields)) == type_of(Point)
    assert type_of(make_dataclass("Place", fields)) != type_of(Point)


def test_traits():
    kinds = map(type_of, [UUID, Colour, File, bytes, Point, list[File], np.ndarray])
    traits = [
        "".join(t[0] for t in ("scalar", "wide", "has_files") if getattr(k, t)) for k in kinds
    ]
    assert traits == ["s", "s", "h", "sw", "", "wh", "w"]
    assert type_of(Annotated[int | None, pa.int8()]).python == int | None


def test_registered_types():
    register_type(
        Fraction,
        to_stored=Fraction.as_integer_ratio,
        from_stored=lambda pair: Fraction(*pair),
        stored_as=tuple[int, int],
    )
    kind, values = type_of(list[Fraction]), [[Fraction(1, 3)]]
    stored = kind.from_python(values)
    assert kind == infer_type(values)
    assert kind.codecs[0] is Fraction.as_integer_ratio
    assert Type.from_spec(kind.spec).to_python(stored) == values
    unknown = Type.from_spec({"list": {**kind.item.spec, "name": "Other"}})
    assert unknown.to_python(stored) == [[(1, 3)]]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([], None),
        ([None, 1], int),
        ([1, 2**63], np.uint64),
        ([1, 2.5], float),
        ([np.float32(1)], np.float32),
        ([[], [None, 1.5]], list[float]),
        ([Decimal("1.25"), 3], pa.decimal128(38, 2)),
        ([AWARE], pa.timestamp("us", "UTC")),
        ([{"y": np.int8(1), "x": 2}], pa.struct({"x": pa.int64(), "y": pa.int8()})),
        ([{"a": 1}, {}], dict[str, int]),
        ([(1, "a")], tuple[int, str]),
        ([Point(1, 2)], Point),
        ([Level.LOW], Level),
        ([Path("/a")], Path),
    ],
    ids=short,
)
def test_inference(values, expected):
    kind = infer_type(values)
    assert kind == type_of(expected)
    assert kind.to_python(kind.from_python(values)) == values


@pytest.mark.parametrize("values", [[1, "a"], [True, 2], [0.5, 2**53 + 1], [NAIVE, AWARE]])
def test_inference_refuses_mixtures(values):
    with pytest.raises(UnsupportedTypeError):
        infer_type(values)


@pytest.mark.parametrize(
    ("source", "target", "values", "expected"),
    [
        (None, Point, [], []),
        (np.int32, int, [1], [1]),
        (int, np.uint8, [1, 256, -1], [1, None, None]),
        (np.uint64, int, [1, 2**63], [1, None]),
        (int, float, [3, 2**53 + 1, 2**63 - 1], [3.0, None, None]),
        (float, int, [2.0, 2.5, float("nan")], [2, None, None]),
        (float, np.float32, [0.5, 0.1], [0.5, None]),
        (float, Decimal, [0.1], [Decimal("0.1")]),
        (Decimal, int, [Decimal(2), Decimal("2.5")], [2, None]),
        (pa.timestamp("us"), pa.timestamp("ns"), [NAIVE, datetime.max], [NAIVE, None]),
        (pa.timestamp("us"), pa.timestamp("s"), [NAIVE, datetime.max], [NAIVE, None]),
        (datetime, pa.timestamp("us"), [NAIVE, AWARE], [NAIVE, None]),
        (str, Colour, ["r", "green", "BLUE", "r"], [Colour.RED, None, Colour.BLUE, Colour.RED]),
        (int, Level, [2, 3], [Level.HIGH, None]),
        (Colour, str, [Colour.RED], ["r"]),
        (str, Literal["a"], ["a", "b"], ["a", None]),
        (str, UUID, ["A" * 32, "x"], [UUID("a" * 32), None]),
        (list[str], list[File], [["/a"], [""]], [[File("/a")], None]),
        (File, Path, [File("/a")], [Path("/a")]),
        (list[float], list[int], [[1.0], [1.0, 1.5], []], [[1], None, []]),
        (list[int], set[int], [[2, 1], [1, 1]], [{1, 2}, None]),
        (list[int], tuple[int, int], [[1, 2], [1]], [(1, 2), None]),
        (XY, Point, [{"y": 1, "x": 2}, {"y": 1, "x": 2**53 + 1}], [Point(2.0, 1), None]),
        (XY, dict[str, float], [{"y": 1, "x": 2}], [{"x": 2.0, "y": 1.0}]),
        (np.ndarray, list[float], [np.arange(2), np.eye(2)], [[0.0, 1.0], None]),
        (list[np.int8], np.ndarray, [[1], [None]], [np.array([1], "i1"), None]),
        (list[list[float]], np.ndarray, [[[1.0]], [[1.0], []]], [np.eye(1), None]),
    ],
    ids=short,
)
def test_casts_lose_nothing(source, target, values, expected):
    source, target = type_of(source), type_of(target)
    assert parameter_type(target, source) == target
    series, misfits = cast(source.from_python([*values, None]), source, target)
    assert series.dtype == target.storage
    assert repr(target.to_python(series)) == repr([*expected, None])
    assert sorted(misfits) == [row for row, value in enumerate(expected) if value is None]


@pytest.mark.parametrize(
    ("annotation", "column", "expected"),
    [
        (inspect.Parameter.empty, Point, Point),
        (Any, np.int8, np.int8),
        (int, np.int8, int),
        (Sequence, list[str], list[str]),
        (dict, XY, XY),
        (dict[str, Any], dict[str, int], dict[str, int]),
        (list[datetime], pa.list_(pa.timestamp("ns", "UTC")), pa.list_(pa.timestamp("ns", "UTC"))),
        (Decimal, pa.decimal128(5, 2), pa.decimal128(5, 2)),
        (int | float, np.float32, float),
        (float | int | None, int, int),
        (str | Path, File, Path),
    ],
    ids=short,
)
def test_the_column_completes_a_parameter(annotation, column, expected):
    assert parameter_type(annotation, type_of(column)) == type_of(expected)


@pytest.mark.parametrize(
    ("annotation", "column"),
    [(float, str), (str, int), (str, File), (list, int), (np.ndarray, list[str]), (Colour, Point)],
)
def test_a_column_that_can_never_fit_is_refused(annotation, column):
    with pytest.raises(UnsupportedTypeError, match="cannot be passed as"):
        parameter_type(annotation, type_of(column))


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (np.int8, np.uint8, np.int16),
        (int, np.uint64, pa.decimal128(20, 0)),
        (np.int32, np.float32, float),
        (Colour, Literal["a"], str),
        (pa.timestamp("s", "UTC"), pa.timestamp("ms", "Asia/Tokyo"), pa.timestamp("ms", "UTC")),
        (list[None], list[int], list[int]),
        (XY, pa.struct({"x": pa.int8(), "y": pa.int64()}), pa.struct({"x": "int64", "y": "int64"})),
        (int, float, ...),
        (int, str, ...),
        (pa.timestamp("us"), pa.timestamp("us", "UTC"), ...),
    ],
    ids=short,
)
def test_common_type(a, b, expected):
    a, b = type_of(a), type_of(b)
    assert (
        common_type(a, b) == common_type(b, a) == (None if expected is ... else type_of(expected))
    )


def test_digests_come_only_from_map_files():
    kind = type_of(dict[str, list[File]])
    stored = kind.from_python([{"a": [File("/a", digest="stale")]}, None])
    assert kind.to_python(stored)[0]["a"][0].digest is None

    def fill(files):
        filled = files.struct.unnest().with_columns(pl.lit("new").alias("__orca_digest"))
        return filled.to_struct()

    assert kind.to_python(map_files(stored, fill))[0]["a"][0].digest == "new"
