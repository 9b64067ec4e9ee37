"""Feeding chunks of rows to a kernel or a function, so that output flows before input ends."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence

import polars as pl

from orca_core.engine.steps.function import FunctionStep
from orca_core.engine.steps.operator import OperatorStep
from orca_core.graph.nodes import FunctionNode, Node, OperatorNode
from orca_core.model.frame import Frame, concat
from orca_core.operators.kernel import Kernel, Strategy

Chunks = AsyncIterator[Frame]
"""Rows as they arrive. It raises `Incomplete` in place of ending if some never will."""
Send = Callable[[Frame], Awaitable[None]]


class Incomplete(Exception):
    """A stream ended without all of its rows, so nothing that needs them all may go on."""


def stays_ordered(node: Node, ordered: Sequence[bool]) -> bool:
    """Whether a node's rows leave in canonical order, given which inputs arrive in it."""
    if isinstance(node, OperatorNode):
        whole = _strategy(node.kernel, ordered) is Strategy.BARRIER
        return whole or (node.kernel.keeps_order and ordered[0])
    return not isinstance(node, FunctionNode) or ordered[0]


async def stream(
    step: object, ordered: Sequence[bool], inputs: Sequence[Chunks], send: Send, backlog: int
) -> None:
    """Run one function or operator on its inputs, which are in canonical order."""
    if isinstance(step, FunctionStep):
        return await _stream_function(step, inputs[0], send, backlog)
    assert isinstance(step, OperatorStep)
    return await _stream_operator(step, _strategy(step.resolved.node.kernel, ordered), inputs, send)


def _strategy(kernel: Kernel, ordered: Sequence[bool]) -> Strategy:
    strategy = kernel.strategy(len(ordered))
    return Strategy.BARRIER if strategy is Strategy.ACCUMULATE and not ordered[0] else strategy


async def _stream_operator(
    step: OperatorStep, strategy: Strategy, inputs: Sequence[Chunks], send: Send
) -> None:
    """All inputs are read at once, so that a diamond cannot deadlock."""
    held: list[list[Frame]] = [[] for _ in inputs]
    ended = [False] * len(inputs)
    turn = asyncio.Lock()

    def all_of(side: int) -> Frame:
        held[side][:] = [concat(held[side]).sorted()] if held[side] else []
        return held[side][0] if held[side] else step.resolved.inputs[side].layout

    async def emit(*frames: Frame) -> None:
        output, _ = await asyncio.to_thread(step.apply, frames)
        if len(output):
            await send(output)

    async def advance(side: int, chunk: Frame | None) -> None:
        """Take in a chunk, or None for the end of that input."""
        ended[side] = chunk is None
        if chunk is not None and strategy is Strategy.PER_ROW:
            await emit(chunk)
        elif chunk is not None:
            held[side].append(chunk)
        if strategy is Strategy.SYMMETRIC_HASH:
            if chunk is not None and held[1 - side]:
                await emit(*(chunk if at == side else all_of(at) for at in (0, 1)))
        elif strategy is Strategy.ACCUMULATE and held[0]:
            rows, size = concat(held[0]), step.resolved.node.kernel.settings()["batch_size"]
            ready = len(rows) if ended[0] else len(rows) // size * size
            held[0][:] = [rows.slice(ready)]
            await emit(rows.slice(0, ready))
        elif strategy is Strategy.BUILD_PROBE and ended[1] and held[0]:
            probe, held[0] = concat(held[0]), []
            await emit(probe, all_of(1))
        elif strategy is Strategy.BARRIER and all(ended):
            await emit(*map(all_of, range(len(inputs))))

    async def read(side: int) -> None:
        async for chunk in inputs[side]:
            async with turn:
                await advance(side, chunk)
        async with turn:
            await advance(side, None)

    await together(*map(read, range(len(inputs))))


async def _stream_function(step: FunctionStep, chunks: Chunks, send: Send, backlog: int) -> None:
    """Rows leave in the order in which they came, once they are committed."""
    loop, committed = asyncio.get_running_loop(), asyncio.Event()
    waiting: asyncio.Queue[tuple[Frame, pl.Series, dict[int, str]] | None] = asyncio.Queue(backlog)
    skips, short = step.resolved.node.config.on_error == "skip", False

    def on_commit() -> None:
        loop.call_soon_threadsafe(committed.set)

    async def read() -> None:
        nonlocal short
        try:
            async for chunk in chunks:
                arguments = await asyncio.to_thread(step.submit, chunk, on_commit)
                await waiting.put((chunk, arguments.keys, arguments.rejected))
        except Incomplete:
            short = True
        await waiting.put(None)

    async def write() -> None:
        nonlocal short
        while item := await waiting.get():
            chunk, keys, rejected = item
            while len(chunk):
                committed.clear()
                output, done, failed = await asyncio.to_thread(step.finished, chunk, keys, rejected)
                short |= failed and not skips
                if len(output):
                    await send(output)
                chunk, keys = chunk.slice(done), keys.slice(done)
                rejected = {at - done: why for at, why in rejected.items() if at >= done}
                if len(chunk):
                    await committed.wait()

    await together(read(), write())
    if short or (step.calls and step.calls.dispatcher.gave_up):
        raise Incomplete


async def together(*work: Awaitable[None]) -> None:
    """Await all. The first error cancels the rest, and is raised as itself once they have ended."""
    tasks = [asyncio.ensure_future(each) for each in work]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
