"""What a pipeline costs in Dagster, beside as many assets that do nothing."""

import gc
import tempfile
import time
from collections.abc import Callable
from statistics import median

import dagster as dg

import orca_core as orca
from orca_dagster import build_definitions

ROUNDS = 7
QUIET = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}


@orca.function_pod(output_keys="x")
def add(x: int, step: int) -> int:
    return x + step


def chain(nodes: int, store: str) -> orca.Pipeline:
    with orca.Pipeline("chain", store) as pipeline:
        stream = orca.DictSource([{"k": k, "x": k} for k in range(1000)], ["k"])
        for step in range(1, nodes):
            stream = add.pod(stream, params={"step": step})
    return pipeline


def plain(nodes: int) -> dg.Definitions:
    assets = [
        dg.asset(name=f"a{at}", deps=[f"a{at - 1}"] if at else [])(lambda: None)
        for at in range(nodes)
    ]
    job = dg.define_asset_job("chain_job", executor_def=dg.in_process_executor)
    return dg.Definitions(assets, jobs=[job])


def compare(name: str, ours: Callable[[], object], theirs: Callable[[], object]) -> None:
    """Print the medians of rounds taken in turn, after one to warm up."""
    rounds = [(seconds(ours), seconds(theirs)) for _ in range(ROUNDS + 1)][1:]
    mine, other = (median(column) for column in zip(*rounds, strict=True))
    print(f"| {name} | {mine:.3f} | {other:.3f} | {mine / other:.2f} |")


def seconds(work: Callable[[], object]) -> float:
    gc.collect()
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def main() -> None:
    print("| | pipeline (s) | plain assets (s) | ratio |\n|---|---|---|---|")
    settings = {"telemetry": {"enabled": False}}
    with tempfile.TemporaryDirectory() as store, dg.instance_for_test(settings) as instance:
        ours = build_definitions(chain(10, store)).resolve_job_def("chain_job")
        theirs = plain(10).resolve_job_def("chain_job")
        compare(
            "Run 10 unchanged nodes",
            lambda: ours.execute_in_process(QUIET, instance),
            lambda: theirs.execute_in_process(QUIET, instance),
        )
        large = chain(200, store)
        compare(
            "Build definitions for 200 nodes", lambda: build_definitions(large), lambda: plain(200)
        )
        compare(
            "Build them and resolve every job",
            lambda: dg.Definitions.validate_loadable(build_definitions(large)),
            lambda: dg.Definitions.validate_loadable(plain(200)),
        )


if __name__ == "__main__":
    main()
