"""Files that calls read natively, hand to a subprocess, or only test for."""

import glob
import os
import sqlite3
import subprocess
from contextlib import suppress
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from polars import read_parquet

import orca_core as orca

CALLS = []


def run(read):
    """The results for the names "a" and "b", and the calls that they took."""

    def value(name: str) -> int:
        CALLS.append(name)
        return int(read(name))

    CALLS.clear()
    with orca.Pipeline("lab", store=".orca"):
        stream = orca.function_pod(value).pod(orca.ListSource(["a", "b"], "name"))
    return stream.column("value"), sorted(CALLS)


def save(name, number):
    frame = pl.DataFrame({"x": [number]})
    Path(name).mkdir(exist_ok=True)
    frame.write_csv(f"{name}/t.csv")
    frame.write_parquet(f"{name}/t.parquet")


def shell(command, **options):
    return subprocess.check_output(command, **options).split()[-1]


READERS = {
    "polars": lambda name: pl.read_csv(f"{name}/t.csv").item(),
    "imported by name": lambda name: read_parquet(source=Path(name, "t.parquet")).item(),
    "pattern": lambda name: pl.scan_csv(f"{name}/*.csv").collect().item(),
    "pyarrow": lambda name: pq.read_table(f"{name}/t.parquet")["x"][0].as_py(),
    "compiled pyarrow": lambda name: pyarrow.csv.read_csv(f"{name}/t.csv")["x"][0].as_py(),
    "duckdb": lambda name: duckdb.sql(f"FROM '{name}/*.csv' WHERE '**' > ''").fetchall()[0][0],
    "duckdb list": lambda name: duckdb.sql(f"FROM read_csv(['{name}/t.csv'])").fetchall()[0][0],
    "subprocess": lambda name: shell(["cat", "t.csv"], cwd=name),
    "shell": lambda name: shell(f"cat <'{name}/t.csv' | tail -1", shell=True),
    "size": lambda name: 10 ** (os.path.getsize(f"{name}/t.csv") - 4),
    "stat": lambda name: 10 ** (Path(name, "t.csv").stat().st_size - 4),
}


@pytest.mark.parametrize("kind", READERS)
def test_a_file_with_a_computed_path_counts_for_its_row(kind):
    save("a", 1)
    save("b", 1)
    assert run(READERS[kind]) == ([1, 1], ["a", "b"])
    save("b", 100)
    assert run(READERS[kind]) == ([1, 100], ["b"])


def test_a_delta_table_counts_by_its_log():
    for number, calls in [(1, ["a", "b"]), (2, ["b"])]:
        for name in calls:
            pl.DataFrame({"x": [number]}).write_delta(name, mode="overwrite")
        assert run(lambda name: pl.read_delta(name).item()) == ([1, number], calls)


def loads(name):
    try:
        return np.loadtxt(f"{name}/flag").size
    except OSError:
        return 0


PROBES = {
    "exists": lambda name: os.path.exists(f"{name}/flag"),
    "is_file": lambda name: Path(name, "flag").is_file(),
    "folder": lambda name: Path(name).is_dir(),
    "glob": lambda name: len(glob.glob(f"{name}/flag")),
    "glob of a missing folder": lambda name: len(list(Path(name).glob("*"))),
    "loadtxt": loads,
}


@pytest.mark.parametrize("kind", PROBES)
def test_a_path_that_is_tested_for_counts_by_its_presence(kind):
    assert run(PROBES[kind]) == ([0, 0], ["a", "b"])
    os.mkdir("b")
    Path("b/flag").write_text("1")
    assert run(PROBES[kind]) == ([0, 1], ["b"])
    Path("b/flag").write_text("2")
    assert run(PROBES[kind]) == ([0, 1], ["b"] * (kind == "loadtxt"))


def through_polars(name):
    pl.DataFrame({"x": [ord(name)]}).write_parquet("scratch")
    return pl.read_parquet("scratch").item()


def through_pyarrow(name):
    pq.write_table(pyarrow.table({"x": [ord(name)]}), "scratch")
    return pq.read_table("scratch")["x"][0].as_py()


def through_shell(name):
    subprocess.run(f"echo {ord(name) * 10 ** ord(name)} >scratch", shell=True, check=True)
    return Path("scratch").read_text()[:2]


def made_if_missing(name):
    if not os.path.exists(name):
        Path(name).write_text("")
    return ord(name)


@pytest.mark.parametrize("own", [through_polars, through_pyarrow, through_shell, made_if_missing])
def test_a_file_that_the_call_made_does_not_count(own):
    assert run(own) == ([97, 98], ["a", "b"])
    assert run(own) == ([97, 98], [])


def test_the_file_behind_a_lazy_frame_counts():
    for number, calls in [(1, ["a", "b"]), (1, []), (2, ["a", "b"])]:
        save("t", number)
        lazy = pl.scan_parquet("t/*.parquet")
        assert run(lambda _, lazy=lazy: lazy.collect().item()) == ([number] * 2, calls)


def test_the_file_behind_a_connection_counts():
    database = sqlite3.connect("db", isolation_level=None)
    for number in (1, 2):
        database.execute(f"PRAGMA user_version = {number}")
        values, _ = run(lambda _: database.execute("PRAGMA user_version").fetchall()[0][0])
        assert values == [number] * 2
    database.close()


def test_a_fixed_path_that_compiled_code_takes_counts_for_every_row():
    for size in (1, 2):
        Path("table").write_text("x" * size)
        assert run(lambda _: os.stat("table").st_size) == ([size] * 2, ["a", "b"])


def test_a_file_name_that_is_not_utf8_fails_only_its_row():
    paths = {"a": "a", "b": os.fsdecode(b"caf\xe9")}
    for path in paths.values():
        Path(path).write_text("1")
    with pytest.raises(orca.RowsFailedError, match=r"caf.*not UTF-8") as caught:
        run(lambda name: Path(paths[name]).read_text())
    assert caught.value.report.computed == 1


def test_text_that_is_too_long_for_a_path_is_a_missing_file():
    def read(name):
        with suppress(OSError):
            return Path(name * 5000).read_text()
        return 0

    assert [run(read), run(read)] == [([0, 0], ["a", "b"]), ([0, 0], [])]
