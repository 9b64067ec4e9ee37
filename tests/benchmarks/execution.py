"""Speed-up on two workers, the cost of many async calls, and the async runner beside the sync."""

import asyncio
import tempfile
import time

import polars as pl

import orca_core as orca
from tests.engine.cluster import two_nodes


@orca.function_pod
def burn(x: int, seconds: float) -> int:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass
    return x


@orca.function_pod(max_concurrency=100)
async def request(x: int) -> int:
    return await asyncio.sleep(0.05, x)


@orca.function_pod
def score(x: float, y: float, note: str, gain: float) -> float:
    return (x * x + y) * gain + len(note)


@orca.function_pod
def label(score: float) -> str:
    return f"L{int(score) % 7}"


def cold(declare, runner="synchronous"):
    """The seconds that a run takes on an empty store."""
    with tempfile.TemporaryDirectory() as store:
        with orca.Pipeline("bench", store, config=orca.PipelineConfig(runner)) as pipeline:
            declare()
        return pipeline.run(progress=False).seconds


def numbers(rows):
    return orca.DictSource([{"x": x} for x in range(rows)])


def burning(executor, rows=300, seconds=0.02):
    return cold(lambda: burn.pod(numbers(rows), params={"seconds": seconds}, executor=executor))


def on_warm_workers(executor):
    burning(executor, rows=4, seconds=0.5)
    return burning(executor)


def reference(rows=1_000_000):
    """Samples joined to subjects, and then two cheap functions."""
    trial = pl.int_range(rows)
    samples = pl.select(
        subject=trial % (rows // 100),
        trial=trial,
        x=trial.hash(1) / 2**64 * 30,
        y=trial.hash(2) / 2**64 * 30,
        note=pl.format("note-{}", trial.hash(3) % 10**9),
    )
    subjects = pl.select(subject=pl.int_range(rows // 100)).with_columns(gain=1 + pl.first() / rows)

    def declare():
        left = orca.DataFrameSource(samples, ["subject", "trial"], source_id="samples")
        right = orca.DataFrameSource(subjects, ["subject"], source_id="subjects")
        label.pod(score.pod(left.join(right)))

    return declare


def main():
    burning(None, rows=1)
    serial = burning(None)
    processes = serial / on_warm_workers(orca.ProcessExecutor(2))
    with tempfile.TemporaryDirectory() as home, two_nodes(home) as address:
        ray = serial / on_warm_workers(orca.RayExecutor(address))
    awaited = min(cold(lambda: request.pod(numbers(2000))) for _ in range(3)) / (2000 * 0.05 / 100)
    declare = reference()
    runs = [(cold(declare), cold(declare, "async_channels")) for _ in range(3)]
    synchronous, streamed = map(min, zip(*runs, strict=True))
    print("| Measure | Ratio | Target |\n|---|---|---|")
    print(f"| 20 ms CPU-bound calls: speed-up on two processes | {processes:.2f} | 1.8 or more |")
    print(f"| The same on two Ray nodes | {ray:.2f} | 1.8 or more |")
    print(
        f"| 2,000 async calls of 50 ms, 100 at once: time / ideal | {awaited:.2f} | 1.3 or less |"
    )
    print(f"| 1M cheap rows: async / sync runner | {streamed / synchronous:.2f} | 1.5 or less |")


if __name__ == "__main__":
    main()
