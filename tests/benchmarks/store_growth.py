"""How a store's size and speed change with its history.

The workload joins samples to subjects, scores each row and labels the score.
"""

import argparse
import random
import shutil
import tempfile
import time
from pathlib import Path

import polars as pl

import orca_core as orca
from tests.benchmarks.workloads import label, score


class Workload:
    def __init__(self, folder, rows):
        self.folder, self._rng = folder, random.Random(7)
        draw, subjects = self._rng.random, max(1, rows // 100)
        self._samples = pl.DataFrame(
            {
                "subject": [at % subjects for at in range(rows)],
                "trial": range(rows),
                "x": [draw() * 30 for _ in range(rows)],
                "y": [draw() * 30 for _ in range(rows)],
                "note": [f"note-{self._rng.randrange(10**9)}" for _ in range(rows)],
            }
        )
        folder.mkdir()
        gains = {"subject": range(subjects), "gain": [1 + draw() for _ in range(subjects)]}
        pl.DataFrame(gains).write_parquet(folder / "subjects.parquet")
        self.edit(0)

    def edit(self, count):
        """Give `count` samples new values, and run."""
        rows = sorted(self._rng.sample(range(len(self._samples)), count))
        if rows:
            x = self._samples["x"].clone().scatter(rows, [self._rng.random() * 30 for _ in rows])
            self._samples = self._samples.with_columns(x)
        self._samples.write_parquet(self.folder / "samples.parquet")
        assert pipeline_in(self.folder).run(progress=False)["score"].computed == (
            count or len(self._samples)
        )

    def size(self):
        return orca.Store(self.folder / "store").du().bytes


def pipeline_in(folder):
    with orca.Pipeline("reference", folder / "store") as pipeline:
        samples = orca.ParquetSource(folder / "samples.parquet", ["subject", "trial"])
        subjects = orca.ParquetSource(folder / "subjects.parquet", ["subject"])
        label.pod(score.pod(samples.join(subjects)))
    return pipeline


def fastest(action, *folders):
    """The best time in each folder, taking turns so that other load hits all alike."""
    times = {folder: [] for folder in folders}
    for folder in folders * 30:
        began = time.perf_counter()
        action(folder)
        times[folder].append((time.perf_counter() - began) * 1000)
    return [min(each) for each in times.values()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="for the size")
    parser.add_argument("--small-rows", type=int, default=1000, help="for the small runs")
    parser.add_argument("--runs", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        large = Workload(Path(temporary, "large"), options.rows)
        first = large.size()
        for _ in range(20):
            large.edit(options.rows // 100)
        lines = [("Size after 20 edits of 1%, MB", first / 1e6, large.size() / 1e6)]

        small = Workload(Path(temporary, "small"), options.small_rows)
        young = shutil.copytree(small.folder, Path(temporary, "young"))
        for _ in range(options.runs):
            small.edit(1)
        actions = {
            "Unchanged run": lambda folder: pipeline_in(folder).run(progress=False),
            "Read": lambda folder: orca.Store(folder / "store").read("reference", "label"),
        }
        lines += [
            (f"{name} after {options.runs:,} small runs, ms", *fastest(action, young, small.folder))
            for name, action in actions.items()
        ]
    print("| | At first | Afterwards | Ratio |\n|---|---|---|---|")
    for name, before, after in lines:
        print(f"| {name} | {before:.1f} | {after:.1f} | {after / before:.2f} |")


if __name__ == "__main__":
    main()
