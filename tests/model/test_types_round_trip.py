import json
import subprocess
import sys
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, Flag
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, NewType, NotRequired, TypedDict
from uuid import UUID
from zoneinfo import ZoneInfo

import cloudpickle
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pydantic
import pytest
from deltalake import write_deltalake
from hypothesis import given, settings
from hypothesis import strategies as st

from orca_core.model.files import Directory, File
from orca_core.model.types import Type, from_polars, list_of, type_of, type_of_arrow

PARIS = ZoneInfo("Europe/Paris")
INDIA = timezone(timedelta(hours=5, minutes=30))


class Colour(Enum):
    RED = "r"
    BLUE = "b"


class Planet(Enum):
    EARTH = (1, 2)
    MARS = (3, 4)


class Access(Flag):
    READ = 1
    WRITE = 2


@dataclass(frozen=True)
class Point:
    x: float
    X: int | None
    tags: list[str] = field(default_factory=list)


class Model(pydantic.BaseModel):
    count: int = pydantic.Field(alias="n", gt=0)
    colour: Colour


class Pair(NamedTuple):
    left: int
    right: str


class Options(TypedDict):
    size: int
    note: NotRequired[str]


CASES = [
    (None, [None]),
    (bool, [True, False]),
    (int, [0, -(2**63), 2**63 - 1]),
    (np.int8, [-128, 127]),
    (np.uint8, [0, 255]),
    (pl.UInt64, [0, 2**64 - 1]),
    (np.float16, [0.5, -0.0]),
    (np.float32, [1.25, float("inf")]),
    (float, [0.1, -0.0, float("nan")]),
    (NewType("Name", str), ["", "é\0🐋"]),
    (bytes, [b"", b"\xff"]),
    (pa.binary(2), [b"ab"]),
    (UUID, [UUID(int=0), UUID(int=2**127 + 5)]),
    (Decimal, [Decimal("1.50"), Decimal(0)]),
    (Decimal, [Decimal(1) / 3, Decimal("1E+400"), Decimal("NaN")]),
    (Annotated[Decimal, pa.decimal128(38, 2)], [Decimal("9" * 36 + ".99"), Decimal("0.00")]),
    (date, [date.min, date.max]),
    (pa.date64(), [date(1960, 1, 2)]),
    (time, [time.min, time.max]),
    (pa.time32("s"), [time(1, 2, 3)]),
    (pa.time64("ns"), [time(1, 2, 3, 4)]),
    (timedelta, [timedelta(0), timedelta(days=-9, microseconds=1)]),
    (pa.duration("s"), [timedelta(seconds=-5)]),
    (pa.duration("ns"), [pd.Timedelta(-1), timedelta(1)]),
    (datetime, [datetime.min, datetime.max]),
    (datetime, [datetime(2020, 1, 1), datetime(2020, 1, 1, tzinfo=INDIA)]),
    (pa.timestamp("s"), [datetime(1900, 1, 1, 0, 0, 1)]),
    (pa.timestamp("ms", "+05:30"), [datetime(2020, 1, 1, tzinfo=INDIA)]),
    (pa.timestamp("us", "UTC"), [datetime(2020, 1, 1, tzinfo=UTC)]),
    (pa.timestamp("us", "Europe/Paris"), [datetime(2020, 10, 25, 2, 30, fold=1, tzinfo=PARIS)]),
    (pa.timestamp("ns"), [pd.Timestamp(-1), datetime(2020, 1, 1)]),
    (Colour, list(Colour)),
    (Planet, list(Planet)),
    (Access, [Access(0), Access.READ | Access.WRITE]),
    (Literal["a", "b"], ["b", "a"]),
    (list[float | None], [[], [1.0, None]]),
    (pa.list_(pa.float32(), 2), [[1.0, 2.0]]),
    (tuple[int, ...], [(), (2, 1)]),
    (tuple[int, Colour], [(1, Colour.RED)]),
    (set[int], [set(), {1, 2}]),
    (dict[str, list[int]], [{}, {"a": [1], "b": []}]),
    (dict[tuple[int, UUID], Point], [{(1, UUID(int=1)): Point(1.0, None)}]),
    (Point, [Point(1.0, 2, ["a"]), Point(0.0, None)]),
    (Model, [Model(n=1, colour=Colour.BLUE)]),
    (Pair, [Pair(1, "a")]),
    (Options, [{"size": 1}, {"size": 2, "note": "n"}]),
    (File, [File("/data/a.txt"), File("s3://bucket/a")]),
    (Directory, [Directory("/data")]),
    (Path, [Path("/data/a.txt")]),
    (np.ndarray, [np.arange(3, dtype="f4"), np.zeros(0, "f4")]),
    (np.ndarray, [np.eye(2, 3).T, np.array(1j), np.zeros((0, 2), ">i2"), np.array(["ab"])]),
    (np.ndarray, [np.zeros(2, [("a", "i1"), ("b", "f8", 2)]), np.array([1], "M8[D]")]),
    (pl.DataFrame, [pl.DataFrame({"a": [1, None], "b": ["x", "y"]}), pl.DataFrame()]),
    (pd.DataFrame, [pd.DataFrame({"a": [1.5], "b": pd.Categorical(["x"])}, index=["r"])]),
    (pa.Table, [pa.table({"a": pa.array(["x"], pa.string_view()), "b": [[1]]})]),
]


@pytest.mark.parametrize("nested", [False, True], ids=["plain", "in a list"])
@pytest.mark.parametrize(("annotation", "values"), CASES, ids=lambda case: str(case)[:30])
def test_values_come_back_exactly(annotation, values, nested, tmp_path):
    kind, values = type_of(annotation), [None, *values]
    if nested:
        kind, values = list_of(kind), [values, None, []]
    stored = kind.from_python(values)
    assert stored.dtype == kind.storage

    write_deltalake(tmp_path, stored.to_frame("v").to_arrow())
    read = pl.scan_delta(str(tmp_path)).collect()["v"]
    assert read.dtype == kind.storage
    assert repr(kind.to_python(read)) == repr(values)
    assert repr(kind.to_python(read[1:])) == repr(values[1:])
    assert kind.to_python(read[:0]) == []

    arrow = kind.to_arrow(read)
    arrow.validate(full=True)
    back = kind.from_arrow(pa.chunked_array([arrow[:1], arrow[1:]]))
    assert back.equals(stored) or (annotation is Decimal and kind.to_python(back) == values)
    assert kind.to_arrow(read[:0]).type == kind.arrow
    shown = kind.to_polars(read)
    assert (shown.name, shown.is_null().to_list()) == ("v", [value is None for value in values])


@pytest.mark.parametrize(("annotation", "values"), CASES, ids=lambda case: str(case)[:30])
def test_a_type_survives_json_and_pickle(annotation, values):
    kind = type_of(annotation)
    rebuilt = Type.from_spec(json.loads(json.dumps(kind.spec, sort_keys=True)))
    assert {kind} == {rebuilt, cloudpickle.loads(cloudpickle.dumps(kind)), kind.or_none()}
    assert rebuilt.storage == kind.storage
    assert len(rebuilt.to_python(kind.from_python(values))) == len(values)


SCALARS = [
    (bool, st.booleans()),
    (int, st.integers(-(2**63), 2**63 - 1)),
    (np.uint64, st.integers(0, 2**64 - 1)),
    (np.float16, st.floats(width=16, allow_nan=False)),
    (float, st.floats(allow_nan=False)),
    (str, st.text()),
    (bytes, st.binary()),
    (UUID, st.uuids()),
    (date, st.dates()),
    (time, st.times()),
    (datetime, st.datetimes()),
    (timedelta, st.timedeltas(timedelta(-(10**8)), timedelta(10**8))),
    (pa.decimal128(10, 3), st.decimals(-1000, 1000, places=3)),
]


@pytest.mark.parametrize(("annotation", "strategy"), SCALARS, ids=[str(a) for a, _ in SCALARS])
@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(data=st.data())
def test_storage_keeps_values_and_their_order(annotation, strategy, data):
    kind, values = type_of(annotation), data.draw(st.lists(strategy))
    assert kind.to_python(kind.from_python(values).sort()) == sorted(values)
    rows = data.draw(st.lists(st.none() | st.dictionaries(st.text(), st.none() | strategy)))
    nested = type_of(dict[str, kind])
    assert nested.to_python(nested.from_arrow(nested.to_arrow(nested.from_python(rows)))) == rows


def test_zones_of_a_bare_datetime_are_kept():
    kind = type_of(datetime)
    values = [datetime(2020, 10, 25, 2, 30, fold=1, tzinfo=PARIS), datetime(2020, 1, 1, tzinfo=UTC)]
    assert repr(kind.to_python(kind.from_python(values))) == repr(values)
    assert kind.to_polars(kind.from_python(values)).dtype == pl.Datetime("us", "UTC")


def test_without_their_classes_records_are_dicts_and_enums_are_values():
    kind = type_of(Model)
    stored = kind.from_python([Model(n=1, colour=Colour.RED)])
    assert Type.from_spec(kind.spec).to_python(stored) == [{"count": 1, "colour": "r"}]


def test_post_init_does_not_run_again():
    @dataclass
    class Doubled:
        value: int

        def __post_init__(self):
            self.value *= 2

    kind = type_of(Doubled)
    assert kind.to_python(kind.from_python([Doubled(1)]))[0].value == 2


def test_dicts_are_stored_in_key_order():
    kind = type_of(dict[str, int])
    stored = kind.from_python([{"b": 1, "a": 2}])
    assert list(kind.to_python(stored)[0]) == ["a", "b"]
    assert kind.from_arrow(pa.array([[("b", 1), ("a", 2)]], kind.arrow)).equals(stored)


@pytest.mark.parametrize(
    "array",
    [
        pa.array(["a", None, "a"], pa.large_string()),
        pa.array(["a", None, "a"], pa.string_view()),
        pa.array(["a", None, "a"]).dictionary_encode(),
        pa.RunEndEncodedArray.from_arrays([1, 2, 3], ["a", None, "a"]),
        pa.array([["a"], None, []], pa.list_view(pa.string_view())),
        pa.array([["z"], ["a"], None, []], pa.large_list(pa.string()))[1:],
    ],
    ids=lambda array: str(array.type),
)
def test_arrow_layouts_are_one_type(array):
    kind, plain = type_of_arrow(array.type), pa.array(array.to_pylist())
    assert kind == type_of_arrow(plain.type)
    assert kind.to_arrow(kind.from_arrow(array)).equals(plain)


@pytest.mark.parametrize(
    "series",
    [
        pl.Series("v", [1, None], pl.UInt32),
        pl.Series("v", [2**100], pl.Int128),
        pl.Series("v", [None, None]),
        pl.Series("v", ["b", None], pl.Enum(["b", "a"])),
        pl.Series("v", [["b"], None], pl.List(pl.Categorical)),
        pl.Series("v", [[1, 2], None], pl.Array(pl.Int8, 2)),
        pl.Series("v", [{"a": time(1), "b": None}, None]),
        pl.Series("v", [datetime(2020, 1, 1, tzinfo=PARIS)], pl.Datetime("ns", "Europe/Paris")),
        pl.Series("v", [UUID(int=1)], pl.Object),
    ],
    ids=lambda series: str(series.dtype),
)
def test_polars_columns_keep_their_values(series):
    kind, stored = from_polars(series)
    assert (stored.name, stored.dtype) == ("v", kind.storage)
    assert kind.to_python(stored) == series.to_list()


def test_equal_frames_give_equal_bytes():
    whole = pl.DataFrame({"a": [1, None, 3], "b": ["x", None, "z"], "c": [True, False, True]})
    longer = pl.DataFrame(
        {"a": [9, 1, 7, 3, 9], "b": list("wxyzw"), "c": [True, True, False] + [True] * 2}
    )
    masked = longer.with_columns(pl.when(pl.col("c")).then(pl.col("a", "b")))[1:4]
    chunked = pl.concat([whole[:1], whole[1:]], rechunk=False)
    assert type_of(pl.DataFrame).from_python([whole, masked, chunked]).n_unique() == 1


def test_ordinary_values_do_not_import_pandas():
    script = """
import sys, datetime as dt, uuid
from orca_core.model.types import infer_type
values = [{"a": [1.5], "b": {1: "x"}, "c": dt.datetime.now(), "d": uuid.uuid4()}, None]
kind = infer_type(values)
assert kind.to_python(kind.from_arrow(kind.to_arrow(kind.from_python(values)))) == values
assert "pandas" not in sys.modules and "pydantic" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
