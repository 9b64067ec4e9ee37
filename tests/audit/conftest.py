from pathlib import Path

import polars as pl
import pytest

import orca_core as orca

CALLS = []


@orca.function_pod(output_keys="score")
def score(x: float, gain: float) -> float:
    CALLS.append(x)
    return x * gain


@orca.function_pod(output_keys="total")
def total(score: list[float]) -> float:
    return sum(score)


@pytest.fixture
def calls():
    """The values of `x` that `score` has been called with."""
    CALLS.clear()
    return CALLS


@pytest.fixture
def lab():
    """Builds: samples, joined to subjects, filtered, scored, and totalled by subject."""

    def build(xs=(1.0, 2.0, 3.0, 4.0), gains=(10.0, 100.0), *, below=1000, scorer=score):
        rows = [
            {"subject": at % 2, "trial": at, "x": x, "note": f"n{at}"} for at, x in enumerate(xs)
        ]
        with orca.Pipeline("lab") as pipeline:
            samples = orca.DictSource(rows, ["subject", "trial"], source_id="samples")
            people = [{"subject": at, "gain": gain} for at, gain in enumerate(gains)]
            joined = samples.join(orca.DictSource(people, ["subject"], source_id="subjects"))
            scores = scorer.pod(joined.filter(pl.col("x") < below, label="kept"), label="scores")
            total.pod(scores.group_by("subject", label="groups"), label="totals")
        return pipeline

    return build


@pytest.fixture
def stored_files():
    """Gives every file of the default store, with its content."""

    def read():
        root = Path(orca.Store().url)
        return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}

    return read


@pytest.fixture
def calibrated():
    """A pipeline whose rows each open the file of their own site, without declaring it."""

    @orca.function_pod(output_keys="y")
    def adjust(site: str) -> int:
        return int(Path(f"{site}.txt").read_text())

    Path("north.txt").write_text("1")
    Path("south.txt").write_text("2")
    with orca.Pipeline("sites") as pipeline:
        rows = [{"i": 0, "site": "north"}, {"i": 1, "site": "south"}]
        adjust.pod(orca.DictSource(rows, ["i"], source_id="sites"))
    return pipeline
