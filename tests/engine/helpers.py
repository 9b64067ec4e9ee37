"""Small pipelines, and ways to see from any process which calls ran."""

import os
import time

import pytest

import orca_core as orca

everywhere = pytest.mark.parametrize(
    "executor", ["local", "threads", "processes", "ray"], indirect=True
)
remotely = pytest.mark.parametrize("executor", ["processes", "ray"], indirect=True)


def numbers(values, source_id="numbers"):
    values = range(values) if isinstance(values, int) else values
    rows = [{"i": i, "x": x} for i, x in enumerate(values)]
    return orca.DictSource(rows, tag_columns=["i"], source_id=source_id)


def single(function, values, config=None, **options):
    """A pipeline whose node `out` applies `function` to the column `x`."""
    pipeline = orca.Pipeline("test", config=config)
    with pipeline:
        function.pod(numbers(values), label="out", **options)
    return pipeline


def failing(pipeline, **options):
    """The report of a run in which rows must fail."""
    with pytest.raises(orca.RowsFailedError) as caught:
        pipeline.run(**options)
    return caught.value.report


def note(value):
    with open("calls.log", "a") as log:
        print(value, file=log)


def noted():
    """What was noted since the last time, sorted."""
    with open("calls.log", "a+") as log:
        log.seek(0)
        values = sorted(map(int, log))
        log.truncate(0)
    return values


def signal(name):
    os.makedirs(name, exist_ok=True)


def until(condition, seconds=60):
    """Wait for a condition, or for a name that is signalled."""
    deadline = time.monotonic() + seconds
    while not (os.path.exists(condition) if isinstance(condition, str) else condition()):
        assert time.monotonic() < deadline, f"waited in vain for {condition}"
        time.sleep(0.005)
