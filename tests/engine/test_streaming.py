"""The async runner."""

import asyncio
import time

import pytest

import orca_core as orca
from tests.engine.helpers import failing, note, noted, numbers, signal, single, until

STREAMING = orca.PipelineConfig(orca.ExecutorType.ASYNC_CHANNELS, channel_buffer_size=1)


@orca.function_pod(output_keys="y")
def slow(x: int) -> int:
    note(x)
    time.sleep(0.004)
    return 100 // x


@orca.function_pod(output_keys="z")
def negate(y: int) -> int:
    return -y


def test_downstream_starts_before_upstream_ends():
    @orca.function_pod(output_keys="y")
    def first(x: int) -> int:
        if x == 2:
            until("downstream")
        return x

    @orca.function_pod
    def second(w: int) -> int:
        signal("downstream")
        return w

    with orca.Pipeline("test", config=STREAMING) as pipeline:
        source = numbers(3)
        second.pod(first.pod(source).map_data({"y": "w"}).join(source).semi_join(source))
    assert pipeline.run().computed == 6


def test_a_diamond_with_buffers_of_one_does_not_deadlock():
    @orca.function_pod
    def add(y: int, z: int) -> int:
        return y + z

    with orca.Pipeline("test", config=STREAMING) as pipeline:
        top = slow.pod(numbers(range(1, 61)))
        side = negate.pod(top)
        add.pod(top.semi_join(side).join(side), label="out")
    assert pipeline.out.column("add") == [0] * 60


def test_nodes_that_share_a_function_never_repeat_a_call():
    with orca.Pipeline("test", config=STREAMING) as pipeline:
        first = slow.pod(numbers(range(1, 21), "a"))
        slow.pod(numbers(range(11, 31), "b"))
        slow.pod(first.map_data({"y": "x"}))
    report = pipeline.run()
    expected = sorted({*range(1, 31), *(100 // x for x in range(1, 21))})
    assert noted() == expected and report.computed == len(expected)


def test_a_failed_row_blocks_what_needs_all_rows_and_spares_other_branches(config):
    @orca.function_pod
    def total(y: list[int]) -> int:
        note(-1)
        return sum(y)

    with orca.Pipeline("test", config=config) as pipeline:
        bad = slow.pod(numbers([1, 0, 2]), label="bad")
        total.pod(bad.batch(), label="total")
        negate.pod(bad, label="rows")
        negate.pod(numbers([7], "other").map_data({"x": "y"}), label="fine")
    statuses = {label: node.status for label, node in failing(pipeline).items()}
    assert [statuses[n] for n in ("bad", "total", "rows")] == ["failed", "blocked", "blocked"]
    assert noted() == [0, 1, 2] and pipeline.store.read("test", "fine")["z"].to_list() == [-7]
    with pytest.raises(orca.NotFoundError):
        pipeline.store.read("test", "rows")


def test_an_error_in_one_node_cancels_the_others():
    @orca.function_pod
    async def forever(x: int) -> int:
        try:
            signal("waiting")
            return await asyncio.sleep(600, x)
        finally:
            signal("cancelled")

    @orca.function_pod
    def interrupt(x: int) -> int:
        until("waiting")
        raise KeyboardInterrupt

    pipeline = single(forever, 1, STREAMING)
    with pipeline:
        interrupt.pod(pipeline.numbers)
    with pytest.raises(KeyboardInterrupt):
        pipeline.run()
    until("cancelled", 0)


def test_run_works_inside_an_event_loop(config):
    @orca.function_pod
    async def same(x: int) -> int:
        return await asyncio.sleep(0, x)

    async def cell():
        return single(same, 5, config).run().computed, len(asyncio.all_tasks())

    assert asyncio.run(cell()) == (5, 1)


def test_max_calls_stops_a_later_node_before_its_first_call(config):
    @orca.function_pod(max_calls=2)
    def dear(y: int) -> int:
        note(-y)
        return y

    with orca.Pipeline("test", config=config) as pipeline:
        dear.pod(slow.pod(numbers([1, 2, 4])), label="dear")
    with pytest.raises(orca.CallLimitError, match="'dear' needs 3 calls"):
        pipeline.run()
    assert noted() == [1, 2, 4]
    pipeline.run(limit=1)
    assert pipeline.run()["dear"].computed == 2


def test_a_trial_fills_the_cache_and_publishes_nothing(config):
    with orca.Pipeline("test", config=config) as pipeline:
        negate.pod(slow.pod(numbers([1, 2, 4, 5]), label="slow"), label="out")
    assert pipeline.run(limit=1)["out"].status == "partial"
    assert list(pipeline.run("slow", where={"i": 2})) == ["numbers", "slow"]
    assert noted() == [1, 4]
    with pytest.raises(orca.NotFoundError):
        pipeline.store.read("test", "slow")
    assert pipeline.run()["slow"].cached == 2 and noted() == [2, 5]
