from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import orca_core as orca


@orca.function_pod(output_keys=["K", "vector", "moment"])
def describe(x: int) -> tuple[bytes, np.ndarray, datetime]:
    return bytes([x]) * 9, np.arange(x + 1.0), datetime(2024, 1, x + 1, tzinfo=UTC)


@pytest.fixture
def pipeline():
    with orca.Pipeline("lab", "store") as pipeline:
        rows = orca.DictSource([{"k": x, "x": x} for x in range(4)], ["k"], source_id="rows")
        describe.pod(rows).join(rows)
    pipeline.run()
    return pipeline


@pytest.mark.parametrize(
    "query",
    [
        lambda frame: frame,
        lambda frame: frame.filter(pl.col("k") > 1).select("vector").head(1),
        lambda frame: frame.head(3).filter(pl.col("k") > 1),
        lambda frame: frame.select(pl.len()),
        lambda frame: frame.select(pl.col("vector").list.sum(), pl.col("moment").dt.day()),
    ],
)
def test_a_lazy_query_gives_what_an_eager_one_does(pipeline, query):
    for rows in map(pipeline.published, ["describe", "join"]):
        assert_frame_equal(query(rows.to_lazy()).collect(), query(rows.to_polars()))


def test_a_lazy_frame_reads_nothing_until_it_is_collected(pipeline):
    for file in Path("store").rglob("*.parquet"):
        file.unlink()
    query = pipeline.published("rows").to_lazy().select("k")
    with pytest.raises((orca.DamagedStoreError, pl.exceptions.ComputeError), match="is missing"):
        query.collect()
