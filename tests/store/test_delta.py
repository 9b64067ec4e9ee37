import datetime as dt
import json
import subprocess
import sys
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import duckdb
import polars as pl
import pytest
from deltalake import DeltaTable, QueryBuilder
from polars.testing import assert_frame_equal

import orca_core as orca
from orca_core.errors import DamagedStoreError, InputValidationError
from orca_core.store import delta
from orca_core.store.delta import CHECKPOINT_EVERY, DeltaLog
from tests.store import lab


@dataclass
class Point:
    x: float
    when: dt.datetime


ROW = {
    "a b::c": 1,
    "Case": 1.5,
    "case": "text",
    "^x$": b"bytes",
    "naive": dt.datetime(2020, 1, 2),
    "zoned": dt.datetime(2020, 1, 2, tzinfo=dt.UTC),
    "day": dt.date(2020, 1, 2),
    "time": dt.time(3),
    "span": dt.timedelta(1),
    "money": Decimal("1.25"),
    "id": UUID(int=1),
    "nested": [Point(1.0, dt.datetime(2020, 1, 2))],
    "pairs": {1: "one"},
    "flag": True,
}


def assert_all_tables_open_elsewhere(store):
    logs = sorted(Path(store.url).rglob("_delta_log"))
    for log in logs:
        ours = DeltaLog(store.bucket, log.parent.relative_to(store.url).as_posix()).refresh()
        theirs = DeltaTable(log.parent)
        paths = sorted(str(log.parent / name) for name in ours.files)
        assert (theirs.version(), sorted(theirs.file_uris())) == (ours.version, paths)
        rows = pl.concat(map(pl.read_parquet, paths), how="diagonal")
        scanned = pl.scan_delta(log.parent).select(pl.selectors.by_name(rows.columns)).collect()
        assert_frame_equal(scanned, rows, check_row_order=False)
        assert QueryBuilder().register("t", theirs).execute("from t").read_all().num_rows == len(
            rows
        )
        query = "select count(*), count(columns(*)) from read_parquet(?, union_by_name = true)"
        assert duckdb.execute(query, [paths]).fetchall()[0][0] == len(rows)
    return {log.relative_to(store.url).parts[0] for log in logs}


def test_every_table_is_a_delta_table_also_after_checkpoints_compaction_and_gc():
    store = orca.Store("store")
    for x in range(CHECKPOINT_EVERY + 2):
        lab.plain(store, [x]).run()
    lab.full(store, [1, 2]).run()
    with pytest.raises(orca.RowsFailedError):
        lab.plain(store, [-1], "failing").run()
    store.put("typed", [ROW])
    with (pipeline := orca.Pipeline("typed", store)):
        orca.DictSource([ROW], ["a b::c", "naive"], source_id="typed").as_source("shown")
    pipeline.run()
    assert len(list(Path("store/results/double").rglob("*-*.parquet"))) < 4
    assert list(Path("store/results/double").rglob("*.checkpoint.parquet"))
    kinds = {"results", "values", "nodes", "sources", "errors", "operators", "derived", "datasets"}
    assert assert_all_tables_open_elsewhere(store) == kinds
    store.gc("0s")
    assert assert_all_tables_open_elsewhere(store) == kinds


def test_a_checkpoint_keeps_table_features_and_loads_no_pandas():
    script = (
        "import sys, datetime, polars as pl, orca_core as orca\n"
        "from orca_core.store.delta import DeltaLog\n"
        "log = DeltaLog(orca.Store('store').bucket, 'table')\n"
        "log.append(pl.DataFrame({'when': [datetime.datetime(2020, 1, 2)]}))\n"
        "log.restart(None, log.files)\n"
        "assert DeltaLog(log.bucket, 'table').refresh().files == log.files\n"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert DeltaTable("store/table").protocol().reader_features == ["timestampNtz"]
    assert pl.read_delta("store/table").item() == dt.datetime(2020, 1, 2)


def test_a_commit_fails_unless_it_has_seen_all_earlier_ones():
    bucket, rows = orca.Store("store").bucket, pl.DataFrame({"x": [1]})
    first, second = DeltaLog(bucket, "table"), DeltaLog(bucket, "table")
    first.append(rows)
    file = dict([delta.write_file(bucket, "table", rows)])
    assert not second.try_commit(rows.schema, file)
    assert second.refresh().try_commit(rows.schema, file)
    assert len(pl.read_delta("store/table")) == 2


def test_duckdb_alone_reads_a_node_by_the_documented_recipe():
    for xs in (range(400), [*range(300), *range(1000, 1100)], [*range(300), *range(1000, 1099)]):
        lab.plain("store", list(xs)).run()
    page = (Path(__file__).parents[2] / "docs/store.md").read_text()
    query = page.partition("```sql")[2].partition("```")[0].replace(".orca", "store")
    rows = duckdb.sql(query.replace("lab/doubled", "lab/out")).fetchall()
    head = json.loads(Path("store/heads/lab/out.json").read_text())
    assert (
        len(json.loads(Path(f"store/snapshots/{head['snapshot']}.json").read_text())["segments"])
        > 1
    )
    assert sorted(rows) == sorted(orca.Store("store").read("lab", "out").rows())


def test_a_value_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(delta, "MAX_VALUE_BYTES", 1000)
    store = orca.Store("store")
    store.put("fine", pl.DataFrame({"text": ["x" * 900] * 9, "list": [[1] * 100] * 9}))
    for large in (["x", "x" * 1001, "x"], [[1], [1] * 200, [1]]):
        with pytest.raises(InputValidationError, match=r"Column 'large'.*limit is 1,000"):
            store.put("large", pl.DataFrame({"large": large}))


def test_a_file_that_is_read_in_place_is_checked_too(monkeypatch):
    monkeypatch.setattr("orca_core.store.bucket._LARGE", 0)
    bucket, rows = orca.Store("store").bucket, pl.DataFrame({"x": [1, 2], "y": ["a", "b"]})
    path = Path("store", key := "t/" + delta.write_file(bucket, "t", rows)[0])
    assert_frame_equal(delta.read_files(bucket, [key, key]), pl.concat([rows, rows]))
    path.write_bytes(path.read_bytes().replace(b"y", b"z"))
    with pytest.raises(DamagedStoreError, match="damaged"):
        delta.read_file(bucket, key)
    path.unlink()
    with pytest.raises(DamagedStoreError, match="missing"):
        delta.read_file(bucket, key)
