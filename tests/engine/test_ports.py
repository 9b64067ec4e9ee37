"""`async_execute` between a caller's channels, which also shows each operator's strategy."""

import asyncio

import polars as pl
import pytest

import orca_core as orca
from tests.engine.helpers import note, noted, numbers

LEFT = numbers([5, 6, 7, 8])
RIGHT = orca.DictSource([{"i": i, "z": -i} for i in (0, 2, 9)], ["i"], source_id="right")


@orca.function_pod(output_keys="y")
def invert(x: int) -> float:
    note(x)
    return 1 / x


def rows(pairs):
    return sorted((sorted({**tag, **data}.items()) for tag, data in pairs), key=str)


async def through(node, *inputs):
    channels, output = [orca.Channel(1) for _ in inputs], orca.Channel(1)

    async def feed(channel, items):
        for item in items:
            await channel.writer.send(item)
        await channel.writer.close()

    work = node.async_execute([channel.reader for channel in channels], output.writer)
    return (await asyncio.gather(output.reader.collect(), work, *map(feed, channels, inputs)))[0]


CASES = [
    (invert.pod, [LEFT]),
    (invert.pod, [LEFT, RIGHT]),
    (orca.AddResult(invert), [LEFT]),
    (orca.MapData({"x": "w"}), [LEFT]),
    (orca.Batch(3), [LEFT]),
    (orca.Batch(3, drop_partial_batch=True), [LEFT]),
    (orca.Batch(), [LEFT]),
    (orca.PolarsFilter(pl.col("x") > 6), [LEFT]),
    (orca.Join(), [LEFT, RIGHT]),
    (orca.Join(), [RIGHT, LEFT]),
    (orca.SemiJoin(), [LEFT, RIGHT]),
    (orca.AntiJoin(), [LEFT, RIGHT]),
    (orca.MergeJoin(), [LEFT, numbers([9, 1], "other")]),
    (orca.Union(), [LEFT, numbers([9, 1], "other")]),
]


@pytest.mark.parametrize(("pod", "streams"), CASES)
def test_a_pod_turns_pairs_into_pairs(pod, streams):
    assert rows(asyncio.run(through(pod, *map(list, streams)))) == rows(pod(*streams))


@pytest.mark.parametrize(("pod", "streams"), CASES)
def test_a_node_turns_chunks_into_chunks(pod, streams):
    node = pod(*streams)
    inputs = [
        asyncio.run(through(upstream)) for upstream in node.upstreams if not upstream.upstreams
    ]
    inputs = inputs or [asyncio.run(through(node.upstreams[0], *map(list, streams)))]
    items = asyncio.run(through(node, *inputs))
    pairs = items if isinstance(items[0], tuple) else [pair for chunk in items for pair in chunk]
    assert rows(pairs) == rows(node)


@pytest.mark.parametrize(
    ("pod", "count"),
    [(orca.Join(), 0), (orca.SemiJoin(), 0), (orca.AntiJoin(), 4), (orca.Union(), 4)],
)
def test_a_channel_that_stays_empty(pod, count):
    assert len(asyncio.run(through(pod, list(LEFT), []))) == count
    assert asyncio.run(through(pod, [], [])) == []


@pytest.mark.parametrize(
    ("pod", "streams", "ended", "early"),
    [
        (invert.pod, [LEFT], [], 4),
        (orca.SelectDataColumns("x"), [LEFT], [], 4),
        (orca.Batch(3), [LEFT], [], 1),
        (orca.Join(), [LEFT, RIGHT], [], 2),
        (orca.SemiJoin(), [LEFT, RIGHT], [1], 2),
        (orca.SemiJoin(), [LEFT, RIGHT], [0], 0),
        (orca.Batch(), [LEFT], [], 0),
        (orca.PolarsFilter(pl.col("x") > 0), [LEFT], [], 0),
        (orca.MergeJoin(), [LEFT, RIGHT], [0], 0),
    ],
)
def test_what_flows_before_the_inputs_end(pod, streams, ended, early):
    async def main():
        inputs, output = [orca.Channel() for _ in streams], orca.Channel()
        work = asyncio.create_task(pod.async_execute([c.reader for c in inputs], output.writer))
        for channel, items in zip(inputs, pairs, strict=True):
            for pair in items:
                await channel.writer.send(pair)
        for side in ended:
            await inputs[side].writer.close()
        got = [await asyncio.wait_for(output.reader.receive(), 30) for _ in range(early)]
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(output.reader.receive(), 0.1)
        for channel in inputs:
            await channel.writer.close()
        await work
        return got + await output.reader.collect()

    pairs = [list(stream) for stream in streams]
    assert rows(asyncio.run(main())) == rows(pod(*streams))


def test_a_failed_row_is_raised_with_its_traceback():
    with pytest.raises(orca.RowsFailedError, match="ZeroDivisionError"):
        asyncio.run(through(invert.pod, list(numbers([1, 0, 2]))))


def test_max_calls_counts_the_whole_input_first():
    with pytest.raises(orca.CallLimitError):
        asyncio.run(through(orca.FunctionPod(invert, max_calls=3), list(LEFT)))
    assert noted() == []


def test_wrong_channels_and_items_are_refused():
    with pytest.raises(orca.InputValidationError, match="takes 1 input channels, not 0"):
        asyncio.run(through(invert.pod(LEFT)))
    with pytest.raises(orca.InputValidationError, match="not dict"):
        asyncio.run(through(invert.pod, [{"x": 1}]))


def test_cancelling_ends_the_calls_and_leaves_no_task():
    @orca.function_pod
    async def wait(x: int) -> int:
        note(x)
        try:
            return await asyncio.sleep(600, x)
        finally:
            note(-x)

    async def main():
        channel, output = orca.Channel(), orca.Channel()
        work = asyncio.create_task(wait.pod.async_execute([channel.reader], output.writer))
        await channel.writer.send(pair)
        while not noted():
            await asyncio.sleep(0.005)
        work.cancel()
        await asyncio.wait([work])
        assert work.cancelled() and noted() == [-5]
        assert await output.reader.collect() == []
        assert asyncio.all_tasks() == {asyncio.current_task()}

    pair = next(iter(LEFT))
    asyncio.run(main())
