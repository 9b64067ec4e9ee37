"""An unchanged run over 10,000 small files, against listing and statting them."""

import os
import tempfile
import time
from contextlib import chdir

import orca_core as orca
from orca_core.model import digests
from tests.benchmarks.workloads import WORKLOADS


def timed(work):
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def list_and_stat():
    return [entry.stat() for folder in os.scandir("files") for entry in os.scandir(folder)]


def run():
    digests._vouched.clear()  # as in a new process
    with orca.Pipeline("bench", store="store") as pipeline:
        WORKLOADS["small_files"].declare()
    pipeline.run(progress=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        WORKLOADS["small_files"].write(edited=False)
        time.sleep(0.05)
        run()
        listing, unchanged = (min(timed(work) for _ in range(3)) for work in (list_and_stat, run))
    print("| 10,000 files | Listing and statting | Unchanged run | Limit: 3 times + 0.1 s |")
    print("|---|---|---|---|")
    print(f"| seconds | {listing:.3f} | {unchanged:.3f} | {3 * listing + 0.1:.3f} |")
