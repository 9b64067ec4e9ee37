"""Pipelines of many shapes, each beside the same work in plain Polars and Python.

A workload writes its inputs, edited or not, declares its pipeline, and does the work uncached.
"""

import os
from pathlib import Path

import deltalake  # noqa: F401  (imports are outside the timings)
import numpy as np
import polars as pl

import orca_core as orca

GAIN = 3 if os.environ.get("BENCH_EDIT") == "code_edit" else 2
WORKLOADS = {}


@orca.function_pod(output_keys="score")
def score(x: float, y: float, note: str, gain: float) -> float:
    return (x * x + y) * gain + len(note)


@orca.function_pod(output_keys="label")
def label(score: float) -> str:
    return f"L{int(score) % 7}"


@orca.function_pod(output_keys="y")
def measure(x: float, note: str) -> float:
    return x * x * GAIN + len(note)


@orca.function_pod(output_keys="y")
def shift(y: float, by: int) -> float:
    return y + by


@orca.function_pod(output_keys="y")
def mean(x: list[float]) -> float:
    return sum(x) / len(x)


@orca.function_pod(output_keys="y")
def spread(series: list[float], meta: dict) -> float:
    return (max(series) - min(series)) * meta["gain"]


@orca.function_pod(output_keys="y")
def size(file: orca.File) -> int:
    return len(file.read_bytes())


@orca.function_pod(output_keys="y", batch_size=4096)
def roots(x: np.ndarray) -> np.typing.NDArray[np.float64]:
    return np.sqrt(x)


@orca.function_pod(output_keys="value", batch_size=512)
def embed(x: np.ndarray) -> np.ndarray:
    return np.sin(np.outer(x, np.arange(768)), dtype=np.float32)


@orca.function_pod(output_keys="value")
def blob(x: float) -> bytes:
    return np.random.default_rng(int(x * 1e9)).bytes(1 << 20)


@orca.function_pod(output_keys="y")
def length(value) -> int:
    return len(value)


class Table:
    """300,000 rows with an integer tag, one function, and 1% of the values edited."""

    rows, tags, output, total = 300_000, ("id",), "y", staticmethod(sum)

    def __init_subclass__(cls, name):
        WORKLOADS[name] = cls()

    def table(self, edited):
        random = np.random.default_rng(1)
        table = pl.DataFrame({"id": random.permutation(self.rows), "x": random.random(self.rows)})
        table = table.with_columns(note="note " + (pl.col("id") % 9973).cast(pl.String))
        return self.edit(table) if edited else table

    def edit(self, table):
        return table.with_columns(x=pl.col("x") + (pl.col("id") % 100 == 0))

    def write(self, edited):
        self.table(edited).write_parquet("rows.parquet")

    def source(self):
        return orca.ParquetSource("rows.parquet", self.tags)

    def read(self):
        return pl.read_parquet("rows.parquet")

    def declare(self):
        measure.pod(self.source(), label="result")

    def plain(self):
        return rowwise(measure, self.read(), "x", "note")


def rowwise(function, table, *columns):
    return list(map(function.__wrapped__, *(table[name].to_list() for name in columns)))


class Reference(Table, name="reference"):
    """1M rows, a join and two functions"""

    rows, tags, output = 1_000_000, ("subject", "id"), "label"

    def write(self, edited):
        subjects = np.arange(self.rows // 100)
        table = self.table(edited).with_columns(subject=pl.col("id") % len(subjects))
        table.with_columns(y=pl.col("id").sqrt()).write_parquet("rows.parquet")
        gains = pl.DataFrame({"subject": subjects, "gain": 1 + subjects / len(subjects)})
        gains.write_parquet("subjects.parquet")

    def declare(self):
        joined = self.source().join(orca.ParquetSource("subjects.parquet", "subject"))
        label.pod(score.pod(joined), label="result")

    def plain(self):
        joined = self.read().join(pl.read_parquet("subjects.parquet"), "subject")
        return list(map(label.__wrapped__, rowwise(score, joined, "x", "y", "note", "gain")))

    def total(self, values):
        return sum(int(value[1:]) for value in values)


class TenMillion(Reference, name="ten_million"):
    """10M rows of the same"""

    rows = 10_000_000


class Small(Table, name="small"):
    """1,000 rows"""

    rows = 1000


class Integers(Table, name="integer_tag"):
    """300,000 rows, one integer tag"""


class Strings(Table, name="string_tags"):
    """300,000 rows, two text tags and a date"""

    tags = ("site", "sample", "day")

    def table(self, edited):
        key = pl.col("id")
        return (
            super()
            .table(edited)
            .with_columns(
                site="site-" + (key % 40).cast(pl.String),
                sample=key.hash().cast(pl.String),
                day=(key % 365).cast(pl.Int32).cast(pl.Date),
            )
        )


class Columns(Table, name="many_columns"):
    """50,000 rows of 200 columns"""

    rows = 50_000

    def table(self, edited):
        extra = np.random.default_rng(2).random((self.rows, 197))
        return super().table(edited).hstack(pl.DataFrame(extra))


class Nested(Table, name="nested"):
    """100,000 rows of lists and structs"""

    rows = 100_000

    def table(self, edited):
        series = pl.concat_list(pl.col("x") * at for at in range(16))
        return super().table(edited).select("id", series=series, meta=pl.struct("note", gain="x"))

    def declare(self):
        spread.pod(self.source(), label="result")

    def plain(self):
        return rowwise(spread, self.read(), "series", "meta")


class Files(Table, name="small_files"):
    """10,000 files of 1 kB"""

    def write(self, edited):
        for number in range(0, 10_000, 100 if edited else 1):
            path = Path(f"files/{number % 99}/{number}.bin")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(number.to_bytes(1000 + edited))

    def declare(self):
        size.pod(orca.FileSource("files", "{group}/{number:int}.bin"), label="result")

    def plain(self):
        return [len(path.read_bytes()) for path in Path("files").glob("*/*.bin")]


class Csv(Table, name="csv"):
    """300,000 rows from CSV"""

    def write(self, edited):
        self.table(edited).write_csv("rows.csv")

    def source(self):
        return orca.CSVSource("rows.csv", self.tags)

    def read(self):
        return pl.read_csv("rows.csv")


class Delta(Table, name="delta"):
    """300,000 rows from Delta"""

    def write(self, edited):
        self.table(edited).write_delta("rows", mode="overwrite")

    def source(self):
        return orca.DeltaTableSource("rows", self.tags)

    def read(self):
        return pl.read_delta("rows")


class Deep(Table, name="deep_graph"):
    """20,000 rows through 20 functions in a row"""

    rows = 20_000

    def declare(self):
        stream = measure.pod(self.source())
        for by in range(1, 20):
            stream = shift.pod(stream, params={"by": by}, label="result" if by == 19 else None)

    def plain(self):
        values = super().plain()
        for by in range(1, 20):
            values = [shift.__wrapped__(value, by) for value in values]
        return values


class Wide(Deep, name="wide_graph"):
    """20,000 rows through 20 functions side by side"""

    def declare(self):
        stream = measure.pod(self.source())
        for by in range(1, 20):
            shift.pod(stream, params={"by": by}, label="result" if by == 19 else None)

    def plain(self):
        values = Table.plain(self)
        return [[shift.__wrapped__(value, by) for value in values] for by in range(1, 20)][-1]


class Groups(Table, name="groups"):
    """300,000 rows in 10,000 groups"""

    tags = ("group", "id")

    def table(self, edited):
        return super().table(edited).with_columns(group=pl.col("id") % 10_000)

    def declare(self):
        mean.pod(self.source().group_by("group"), label="result")

    def plain(self):
        return rowwise(mean, self.read().sort("id").group_by("group").agg("x"), "x")


class Churn(Table, name="inserts_deletes"):
    """300,000 rows, 0.5% deleted and 0.5% inserted"""

    def edit(self, table):
        moved = pl.col("id") % 200 == 0
        new = table.filter(moved).with_columns(-pl.col("id") - 1, pl.col("x") + 1)
        return pl.concat([table.filter(~moved), new])


class CodeEdit(Table, name="code_edit"):
    """300,000 rows, a constant edited"""

    def edit(self, table):
        return table


class Batched(Table, name="batched"):
    """300,000 rows in NumPy batches"""

    def declare(self):
        roots.pod(self.source(), label="result")

    def plain(self):
        return roots(self.read()["x"].to_numpy()).tolist()


class Vectors(Table, name="vectors"):
    """100,000 outputs of 768 float32"""

    rows = 100_000

    def declare(self):
        length.pod(embed.pod(self.source()), label="result")

    def plain(self):
        return [
            len(row) for part in self.read().iter_slices(512) for row in embed(part["x"].to_numpy())
        ]


class Blobs(Table, name="blobs"):
    """10,000 outputs of 1 MB"""

    rows = 10_000

    def declare(self):
        length.pod(blob.pod(self.source()), label="result")

    def plain(self):
        return [len(blob(x)) for x in self.read()["x"]]
