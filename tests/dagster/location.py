"""A code location for tests that need other processes. Its files are in the working folder."""

import os
import time

import dagster as dg

import orca_core as orca
from orca_dagster import build_definitions

MARKUP = "<i>a</i> | **b** [c](/runs) `d` &amp; ![e](/e.png)"


@orca.function_pod(output_keys="y")
def logged(x: int) -> int:
    with open("calls.txt", "a") as calls:
        print(x, file=calls)
    while x == 2 and os.path.exists("hold"):
        time.sleep(0.05)
    if x == 2 and os.path.exists("broken"):
        raise ValueError(MARKUP)
    return 10 * x


@orca.function_pod(output_keys="y")
def picky(x: int) -> int:
    if x:
        raise ValueError(MARKUP)
    return x


def counting():
    with orca.Pipeline("counting", "store") as pipeline:
        logged.pod(orca.DictSource([{"k": x, "x": x} for x in range(4)], ["k"], source_id="rows"))
    return pipeline


def counting_job():
    return build_definitions(counting()).resolve_job_def("counting_job")


def multiprocess_job():
    return counting_job().with_executor_def(dg.multiprocess_executor)


with orca.Pipeline("marked", "store") as marked:
    rows = orca.DictSource([{"k": MARKUP, "x": 0}, {"k": "<b>", "x": 1}], ["k"], source_id="rows")
    picky.pod(rows, on_error="skip")

with orca.Pipeline("timed", "store") as timed:
    orca.DictSource([{"k": 1, "x": 1}], ["k"], source_id="rows")

with orca.Pipeline("parted", "store") as parted:
    rows = [{"site": "a", "k": k, "x": 10 * k} for k in range(3)]
    orca.DictSource(rows, ["site", "k"], source_id="rows").group_by("site", label="all")

defs = dg.Definitions.merge(
    dg.Definitions(executor=dg.in_process_executor),
    build_definitions(parted, partitions=("k", dg.StaticPartitionsDefinition([*"012"]))),
    build_definitions(counting()),
    build_definitions(marked),
    build_definitions(timed, cron_schedule="* * * * *"),
)
