import gzip
import os
from datetime import date
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import orca_core as orca
from orca_core.model import locations
from orca_core.store import datasets

TABLE = pl.DataFrame(
    {"k": range(10), "x": [k + 0.5 for k in range(10)], "note": list("abcdefghij")}
)


def saved(kind, table=TABLE):
    """Save a table, and give what declares a source on it."""
    match kind:
        case "csv":
            table.write_csv("t.csv")
            return lambda *a, **k: orca.CSVSource("t.csv", *a, **k)
        case "excel":
            table.write_excel("t.xlsx")
            return lambda *a, **k: orca.ExcelSource("t.xlsx", *a, **k)
        case "parquet":
            table.write_parquet("t[1].parquet", row_group_size=3)
            return lambda *a, **k: orca.ParquetSource("t[1].parquet", *a, **k)
        case "folder" | "glob":
            Path("t").mkdir(exist_ok=True)
            Path("t/_SUCCESS").touch()
            table[:4].write_parquet("t/1.parquet")
            table[4:].write_parquet("t/2.parquet")
            return lambda *a, **k: orca.ParquetSource("t" if kind == "folder" else "t/*", *a, **k)
        case "delta":
            table.write_delta("t", mode="overwrite")
            return lambda *a, **k: orca.DeltaTableSource("t", *a, **k)
        case "dataset":
            orca.Store().put("t", table)
            return lambda *a, **k: orca.DatasetSource(orca.Store(), "t", *a, **k)
    data = {"polars": table, "pandas": table.to_pandas(), "arrow": table.to_arrow()}
    return lambda *a, **k: orca.DataFrameSource(data[kind], *a, **k)


OUTSIDE = ["csv", "excel", "parquet", "folder", "glob", "delta", "dataset"]
every_kind = pytest.mark.parametrize("kind", [*OUTSIDE, "polars", "pandas", "arrow"])


@every_kind
def test_rows_columns_and_types(kind):
    source = saved(kind)
    assert source("k").to_polars().equals(TABLE)
    assert source("k").column("note") == list("abcdefghij")
    chosen = source("k", columns=["x"], schema={"k": pl.Int16})
    assert chosen.output_schema() == ({"k": int}, {"x": float})
    assert chosen.to_polars().schema == {"k": pl.Int16, "x": pl.Float64}
    with pytest.raises(orca.OrcaError, match=r"(?s)'nose'.*Did you mean 'note'"):
        source("k", columns=["nose"]).to_polars()
    with pytest.raises(orca.OrcaError, match="'x'"):
        source("k", schema={"x": int}).to_polars()


@every_kind
def test_spans(kind):
    source = saved(kind)("k")
    spans = [source.span(at, 4).column("k") for at in (0, 2, 8, 10, 99)]
    assert spans == [[0, 1, 2, 3], [2, 3, 4, 5], [8, 9], [], []]
    assert source.span(2, 5).span(3, 5).column("k") == [5, 6]
    assert saved(kind)().span(3, 2).column("row") == [3, 4]


@every_kind
def test_the_version_follows_the_rows(kind):
    before = saved(kind)("k")
    version = before.version()
    assert before.version() == version
    assert saved(kind, TABLE.with_columns(pl.col("x") * 2))("k").version() != version


@pytest.mark.parametrize("kind", OUTSIDE)
def test_a_missing_source_is_declared_but_fails_before_anything_runs(kind, monkeypatch):
    declare = saved(kind)
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    monkeypatch.setenv("ORCA_STORE", "store")
    with orca.Pipeline("lab") as pipeline:
        declare("k")
    with pytest.raises(orca.OrcaError, match=r"elsewhere"):
        pipeline.run()
    assert not os.listdir()


def test_a_parquet_span_reads_only_its_row_groups(monkeypatch):
    source, asked, read = saved("parquet")("k"), [], pq.ParquetFile.read_row_groups
    monkeypatch.setattr(
        pq.ParquetFile, "read_row_groups", lambda f, g, c: asked.append(g) or read(f, g, c)
    )
    assert source.span(5, 2).column("k") == [5, 6]
    assert asked == [[1, 2]]


def test_a_dataset_span_reads_only_its_files(monkeypatch):
    monkeypatch.setattr(datasets, "ROWS_PER_FILE", 3)
    source, asked, read = saved("dataset")("k"), [], datasets.read_file
    monkeypatch.setattr(datasets, "read_file", lambda *a: asked.append(a) or read(*a))
    assert source.span(5, 2).column("k") == [5, 6]
    assert len(asked) == 2


def test_equal_data_has_one_version_and_a_rebound_name_leaves_a_run_alone():
    store = orca.Store()
    assert store.put("a", TABLE) == store.put("b/c", TABLE.to_arrow())
    assert orca.DatasetSource(store, "b/c").version() == store.put("a", TABLE.to_dicts())
    pinned = orca.DatasetSource(store, "a", "k").node.reader.pin()
    store.put("a", TABLE[:1])
    assert len(pinned.read(None)) == 10
    assert orca.DatasetSource(store, "a", "k").column("k") == [0]


def test_a_delta_version_can_be_pinned_and_an_unchanged_one_is_not_read(monkeypatch):
    saved("delta")
    source = saved("delta", TABLE[:2])
    assert len(source("k", version=0).column("k")) == 10
    with orca.Pipeline("lab") as pipeline:
        source("k")
    assert pipeline.run()["t"].rows == 2
    monkeypatch.setattr(pl, "scan_delta", None)
    assert pipeline.run()["t"].status == "unchanged"
    with pytest.raises(orca.SourceError, match="Use DeltaTableSource"):
        orca.ParquetSource("t").to_polars()


def test_a_file_that_changes_while_it_is_read_is_an_error(monkeypatch):
    source, read = saved("csv")("k"), locations.read_bytes
    monkeypatch.setattr(
        locations, "read_bytes", lambda path: (read(path), saved("csv", TABLE[:1]))[0]
    )
    with pytest.raises(orca.SourceError, match="changed while it was read"):
        source.to_polars()


def test_parquet_types_that_polars_would_change_come_back_exactly():
    table = pa.table(
        {
            "k": [1],
            "at": pa.array([1], pa.timestamp("ns", "+05:30")),
            "id": pa.array([b"ab"], pa.binary(2)),
            "small": pa.array([200], pa.uint8()),
        }
    )
    pq.write_table(table, "t.parquet")
    assert orca.ParquetSource("t.parquet", "k").as_table().equals(table)


def test_folder_names_give_columns_and_files_must_agree():
    for folder in ["t/site=007/day=1", "t/site=a%2Fb/day=2"]:
        Path(folder).mkdir(parents=True)
        TABLE[:1].write_parquet(f"{folder}/part.parquet")
    rows = orca.ParquetSource("t", ["site", "day"], columns=["x"]).to_polars().rows()
    assert rows == [("007", 1, 0.5), ("a/b", 2, 0.5)]
    TABLE.drop("note").write_parquet(f"{folder}/other.parquet")
    with pytest.raises(orca.SourceError, match="columns="):
        orca.ParquetSource("t").to_polars()
    Path("bad.parquet").write_text("k,x")
    with pytest.raises(orca.SourceError, match="not readable as Parquet"):
        orca.ParquetSource("bad.parquet").to_polars()


def test_a_csv_header_takes_the_spelling_that_the_pipeline_uses():
    @orca.function_pod
    def double(mass: float) -> float:
        return mass * 2

    Path("t.csv.gz").write_bytes(gzip.compress(b"Results\n ID ;Mass\n007;1,5\n"))
    source = orca.CSVSource("t.csv.gz", "id")
    assert double.pod(source).to_polars().rows() == [("007", 3.0)]
    assert source.source_id == "t"


@pytest.mark.parametrize("markers", [-999, "-999", [-999.0, "?"]])
def test_a_missing_value_may_be_given_as_a_number(markers):
    Path("t.csv").write_text("k,x\n1,-999\n2,5\n")
    assert orca.CSVSource("t.csv", "k", null_values=markers).column("x") == [None, 5]


@pytest.mark.parametrize("columns", [{"k": [1, 2], "x": "ab"}, {"k": 1}, {"a": {"x": 1}}])
def test_a_column_that_is_no_list_is_refused(columns):
    with pytest.raises(orca.InputValidationError, match="takes a list of values"):
        orca.DictSource(columns)


def test_memory_sources():
    frame = pd.DataFrame({"k": ["a", "b"], "x": [1.0, None]}).set_index("k")
    assert orca.DataFrameSource(frame, "k").to_polars().rows() == [("a", 1.0), ("b", None)]
    tagged = orca.ListSource(["b", "a"], tag_function=lambda value, at: {"n": -at})
    assert tagged.to_polars().to_dicts() == [{"n": -1, "value": "a"}, {"n": 0, "value": "b"}]
    assert orca.DictSource([], "k", schema={"k": int, "x": float}).output_schema()[1] == {
        "x": float
    }
    assert (
        orca.ListSource([1]).source_id
        == orca.ListSource([1]).source_id
        != orca.ListSource([2]).source_id
    )
    with pytest.raises(orca.OrcaError, match="'x'"):
        orca.DictSource([{"x": 1}, {"x": "a"}])
    with pytest.raises(orca.OrcaError, match="no option 'tags'"):
        orca.DictSource([{"x": 1}], tags=["x"])


def test_record_ids():
    def ids(rows, tags, **options):
        source = orca.DictSource(rows, tags, source_id="s", **options)
        tokens = source.to_polars(columns={"source": True})["_source_x"].to_list()
        assert [orca.SourceRegistry([source]).resolve(t) for t in tokens] == source.column("x")
        return [token.removeprefix("s::").removesuffix("::x") for token in tokens]

    rows = [{"k": "a::b,c=d:", "x": 1}, {"k": "z", "x": 3}, {"k": "z", "x": 2}, {"k": None, "x": 4}]
    assert ids(rows, "k") == [r"k=a\:\:b\,c\=d\:", "k=z", "k=z#2", r"k=\N"]
    assert ids(rows, "k", record_id_column="x") == ["x=1", "x=2", "x=3", "x=4"]
    assert ids(rows, ()) == ["row_0", "row_1", "row_2", "row_3"]


def test_file_patterns():
    for name in ["a/2024-01-02_1.5.wav", "a/._2024-01-02_1.wav", "b/20240103_2.wav", "notes.txt"]:
        Path("d", name).parent.mkdir(parents=True, exist_ok=True)
        Path("d", name).write_text(name)
    rows = orca.FileSource("d", "{subject}/{day:date}_{dose:float}.wav").to_polars().drop("file")
    assert rows.rows() == [("a", date(2024, 1, 2), 1.5), ("b", date(2024, 1, 3), 2.0)]
    assert orca.FileSource("d", "**/*.txt").column("name") == ["notes.txt"]
    assert orca.FileSource("d", "{s}/").column("file") == [
        orca.Directory("d/a"),
        orca.Directory("d/b"),
    ]
    with pytest.raises(orca.SourceError, match=r"Nothing in .* matches '\*\.mp3'"):
        orca.FileSource("d", "*.mp3").to_polars()
    with pytest.raises(orca.InputValidationError, match="Did you mean 'int'"):
        orca.FileSource("d", "{n:in}")
    assert orca.FileSource("d", "./*.txt").column("name") == ["notes.txt"]


def test_a_pattern_that_is_too_shallow_is_refused_and_hidden_files_are_none():
    Path("d/a").mkdir(parents=True)
    Path("d/.gitkeep").touch()
    assert orca.FileSource("d", "*.wav").column("name") == []
    Path("d/.gitkeep").rename("d/a/1.wav")
    with pytest.raises(orca.SourceError, match=r"such as \['a/1.wav'\]"):
        orca.FileSource("d", "*.wav").to_polars()


@pytest.mark.parametrize(
    ("message", "declare"),
    [
        ("no alternatives", lambda: orca.FileSource("d", "*.{png,jpg}")),
        ("both a tag and the column", lambda: orca.FileSource("d", "{file}.png")),
        ("pattern apart", lambda: orca.FileSource("d/{id}.png")),
        ("`pattern` takes", lambda: orca.FileSource("d", Path("*.png"))),
        ("list of values first, not str", lambda: orca.ListSource("x", [1, 2])),
        ("list of values first, not set", lambda: orca.ListSource({"a", "b"})),
        ("two names", lambda: orca.DerivedSource("ab")),
        ("`path` takes", lambda: orca.CSVSource(["a.csv", "b.csv"])),
        ("`tag_columns` takes", lambda: orca.CSVSource("a.csv", 0)),
        ("`schema` takes", lambda: orca.ParquetSource("a", schema=[int])),
        ("`version` takes", lambda: orca.DeltaTableSource("a", version="1")),
    ],
)
def test_a_slip_in_a_declaration_is_named(message, declare):
    with pytest.raises(orca.InputValidationError, match=message):
        declare()
