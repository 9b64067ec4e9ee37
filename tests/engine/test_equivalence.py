"""Every way to run gives the same rows, provenance and hashes."""

from dataclasses import dataclass

import polars as pl
import pytest

import orca_core as orca
from tests.engine.helpers import everywhere


@dataclass
class Parts:
    half: float
    digits: list[int]


@orca.function_pod
def split(x: int, gain: float) -> Parts:
    return Parts(x * gain / 2, [int(digit) for digit in str(x * 7)])


@orca.function_pod(output_keys="word")
async def spell(half: float) -> str | None:
    return None if half == 1 else f"<{half}>"


@orca.function_pod(output_keys="square", batch_size=4)
def square(digits: list[int]) -> list[int]:
    return [digit * digit for digit in digits]


@orca.function_pod(output_keys="total")
def total(square: list[int]) -> int:
    return sum(square)


@orca.function_pod(output_keys="text")
def describe(word: list[str | None]) -> str:
    return "|".join(map(str, word))


def declare(executor=None):
    rows = [{"s": i % 3, "i": i, "x": i % 11} for i in range(24)]
    samples = orca.DictSource(rows, ["s", "i"], source_id="samples")
    gains = orca.DictSource([{"s": s, "gain": s + 1.0} for s in range(3)], ["s"], source_id="gains")
    on = {"executor": executor}
    parts = split.pod(samples.join(gains), **on)
    words = spell.pod(parts, **on)
    squares = square.pod(parts.select_data_columns("digits").explode("digits"), **on)
    totals = total.pod(squares.group_by("s", "i"), **on)
    large = totals.filter(pl.col("total") > 20)
    both = orca.AddResult(spell)(parts.join(totals).semi_join(large), **on)
    batches = describe.pod(words.batch(5), **on)
    others = describe.pod(words.anti_join(large).union(words.semi_join(large)).batch(7), **on)
    merged = total.pod(totals.merge_join(large).map_data({"total": "square"}), **on)
    return [parts, words, squares, totals, both, batches, others, merged]


def observe(streams):
    return [
        (s.as_table(all_info=True).to_pylist(), s.content_hash(), s.pipeline_hash())
        for s in streams
    ]


def stored(store, executor=None, config=None):
    pipeline = orca.Pipeline("test", store, config=config)
    with pipeline:
        streams = declare(executor)
    report = pipeline.run()
    assert pipeline.run().computed == 0
    nodes = {label: (n.snapshot, n.data_version, n.rows) for label, n in report.items()}
    return observe(streams), nodes, report.computed


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return stored(tmp_path_factory.mktemp("reference"))


def test_lazy(reference):
    assert all(rows for rows, *_ in reference[0])
    assert observe(declare()) == reference[0]


@everywhere
def test_stored(reference, executor, config):
    assert stored("store", executor, config) == reference
