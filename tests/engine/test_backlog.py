"""Pacing and chunk sizes, on a clock that the test sets."""

import polars as pl
import pytest

import orca_core as orca
from orca_core.engine.backlog import Backlog
from orca_core.engine.job import Done, Failure
from orca_core.engine.task import Sizer, Task


def task(rows):
    return Task(pl.int_range(rows, eager=True), [], None)


def backlog_of(rows, **settings):
    backlog = Backlog(orca.NodeConfig(**settings), patience=50, width=1)
    backlog.add(task(rows))
    return backlog


def test_a_rate_limit_spaces_single_calls():
    backlog = backlog_of(10, rate_limit="30/min")
    assert backlog.delay(100, busy=False) == 0
    assert len(backlog.take(100, lambda _: 5)) == 1
    assert (backlog.delay(100.5, busy=False), backlog.delay(102, busy=False)) == (1.5, 0)


def test_the_backoff_doubles_up_to_a_minute():
    backlog, now, pauses = backlog_of(1, retries=4, backoff=10), 0, []
    while backlog:
        pauses.append(backlog.delay(now, busy=False))
        now += pauses[-1]
        assert backlog.delay(now, busy=False) == 0
        backlog.failed(now, backlog.take(now, len), {0: Failure("no")})
    assert pauses == [0, 10, 20, 40, 60] and list(backlog.failures) == [0]


@pytest.mark.parametrize(
    ("seconds", "row_bytes", "lanes", "expected"),
    [
        (1200, 8, 1, 1),
        (0.01, 8, 1, 20),
        (1e-6, 1 << 20, 1, 15),
        (1e-6, 8, 1, 3200),
        (1e-6, 8, 2, 400),
    ],
)
def test_chunks_are_sized_by_time_and_memory(seconds, row_bytes, lanes, expected):
    sizer, chunk = Sizer(lanes, overlap=1, seconds=0.2), task(100)
    assert sizer.calls(task(10_000)) == 1
    sizer.measure(chunk, row_bytes * 100, Done(chunk.keys, [], chunk.keys, seconds))
    assert sizer.calls(task(10_000)) == pytest.approx(expected, abs=seconds == 0.01)
