"""Questions to a store of 1M rows, each in a fresh process, against the first run of those rows."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import polars as pl

import orca_core as orca
from tests.benchmarks.workloads import label, score

ROWS = 1_000_000


with orca.Pipeline("bench") as pipeline:
    samples = orca.ParquetSource("samples.parquet", ["subject", "trial"])
    label.pod(score.pod(samples.join(orca.ParquetSource("subjects.parquet", ["subject"]))))

STEPS = {
    "first run": lambda: pipeline.run(progress=False).computed,
    "plan, 1% edited": lambda: pipeline.plan().to_compute,
    "run, 1% edited": lambda: pipeline.run(progress=False).computed,
    "trace one row": lambda: len(pipeline.trace("label", where={"trial": 7}).to_polars()),
    "trace one row, as a tree": lambda: len(
        str(pipeline.trace("label", where={"trial": 7})).split("\n")
    ),
    "impact of one subject": lambda: len(
        pipeline.impact("subjects", where={"subject": 7}).to_polars()
    ),
    "diff, 1% edited": lambda: len(pipeline.diff().to_polars()),
}


def write_samples(folder, edited):
    random, trial = np.random.default_rng(7), np.arange(ROWS)
    x, y = random.random((2, ROWS)) * 30
    columns = {"subject": trial % (ROWS // 100), "trial": trial, "y": y}
    table = pl.DataFrame({**columns, "x": x + 1.5 * edited * (trial % 100 == 0)})
    table = table.with_columns(
        note="note-" + pl.Series(random.integers(10**9, size=ROWS)).cast(str)
    )
    table.write_parquet(f"{folder}/samples.parquet")


def main():
    print("| Step | Seconds | To the first run | Rows, lines or calls |\n|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        subjects = pl.DataFrame({"subject": range(ROWS // 100)})
        subjects.with_columns(gain=1 + pl.col("subject") / ROWS).write_parquet(
            f"{folder}/subjects.parquet"
        )
        environment = os.environ | {"ORCA_STORE": f"{folder}/store"}
        first = None
        for at, step in enumerate(STEPS):
            if at < 2:
                write_samples(folder, edited=at)
            command = [sys.executable, os.path.abspath(__file__), step]
            output = subprocess.check_output(command, cwd=folder, env=environment, text=True)
            seconds, size = map(float, output.split())
            first = first or seconds
            print(f"| {step} | {seconds:.2f} | {seconds / first:.2f} | {size:,.0f} |", flush=True)


if __name__ == "__main__" and len(sys.argv) > 1:
    began = time.perf_counter()
    size = STEPS[sys.argv[1]]()
    print(time.perf_counter() - began, size)
elif __name__ == "__main__":
    main()
