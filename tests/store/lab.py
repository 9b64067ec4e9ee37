"""A small pipeline that leaves every kind of file in a store, and what it should give."""

import random
from pathlib import Path

import polars as pl

import orca_core as orca

CALLS = []


def calls():
    """The calls since the last look."""
    made, CALLS[:] = sorted(CALLS), []
    return made


@orca.function_pod(output_keys="y", version="1")
def double(x: int) -> int:
    CALLS.append(("double", x))
    if x < 0:
        raise ValueError("negative")
    return 2 * x


@orca.function_pod(output_keys="noise", version="1")
def draw(x: int) -> int:
    CALLS.append(("draw", x))
    return random.SystemRandom().getrandbits(60)


@orca.function_pod(output_keys="blob", version="1")
def widen(y: int) -> bytes:
    CALLS.append(("widen", y))
    return b"%d;" % y * 50


@orca.function_pod(output_keys="page", version="1")
def render(y: int) -> orca.File:
    CALLS.append(("render", y))
    (path := orca.output_dir() / "page.txt").write_text(str(y))
    return orca.File(path)


def numbers(xs, **options):
    rows = [{"part": at % 2, "at": at, "x": x} for at, x in enumerate(xs)]
    return orca.DictSource(rows, ["part", "at"], source_id="numbers", **options)


def plain(store, xs, name="lab", function=double, **options):
    """A source and one function."""
    with (pipeline := orca.Pipeline(name, store, **options)):
        function.pod(numbers(xs), label="out")
    return pipeline


def full(store, xs, name="lab", **options):
    with (pipeline := orca.Pipeline(name, store, **options)):
        doubled = double.pod(numbers(xs), label="out")
        doubled.filter(pl.col("y") > 2, label="large", cache_mode="log")
        doubled.as_source("shown", label="shown")
        widen.pod(doubled, label="wide")
        render.pod(doubled, label="pages")
    return pipeline


def held(store, name="lab", **which):
    """What each node of `full` has published."""
    store = orca.Store(store)

    def column(label, column):
        return store.read(name, label, **which).sort("at")[column].to_list()

    return {
        **{label: column(label, "y") for label in ("out", "large", "shown")},
        "wide": column("wide", "blob"),
        "pages": [int(orca.File(path).read_text()) for path in column("pages", "page")],
    }


def expected(xs):
    ys = [2 * x for x in xs]
    large, wide = [y for y in ys if y > 2], [b"%d;" % y * 50 for y in ys]
    return {"out": ys, "large": large, "shown": ys, "wide": wide, "pages": ys}


def files(folder):
    """The content of every file below a folder."""
    paths = sorted(path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
