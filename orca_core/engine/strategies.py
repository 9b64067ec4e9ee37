"""Feeding chunks of rows to a kernel or a function, so that output flows before input ends."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from time import monotonic

from orca_core.engine.concurrency import in_thread, together
from orca_core.engine.steps.function import FunctionStep
from orca_core.engine.steps.operator import OperatorStep
from orca_core.functions.binding import Arguments
from orca_core.graph.nodes import FunctionNode, Node, OperatorNode
from orca_core.model.frame import Frame, concat
from orca_core.operators.kernel import Kernel, Strategy

Chunks = AsyncIterator[Frame]
"""Rows as they arrive. It raises `Incomplete` in place of ending if some never will."""
Send = Callable[[Frame], Awaitable[None]]
_POLL = 0.01
_PAUSE_PER_ROW = 5e-6
"""Finding the finished rows of a chunk is a join. This pause keeps that to a small share."""


class Incomplete(Exception):
    """A stream ended without all of its rows, so nothing that needs them all may go on."""


def stays_ordered(node: Node, ordered: Sequence[bool]) -> bool:
    """Whether a node's rows leave in canonical order, given which inputs arrive in it."""
    if isinstance(node, OperatorNode):
        whole = _strategy(node.kernel, ordered) is Strategy.BARRIER
        return whole or (node.kernel.keeps_order and ordered[0])
    return not isinstance(node, FunctionNode) or ordered[0]


def _strategy(kernel: Kernel, ordered: Sequence[bool]) -> Strategy:
    strategy = kernel.strategy(len(ordered))
    return Strategy.BARRIER if strategy is Strategy.ACCUMULATE and not ordered[0] else strategy


async def stream_operator(
    step: OperatorStep, ordered: Sequence[bool], inputs: Sequence[Chunks], send: Send
) -> None:
    """Run an operator. All inputs are read at once, so a diamond cannot deadlock."""
    feeder, turn = _Feeder(step, ordered), asyncio.Lock()

    async def advance(side: int, chunk: Frame | None) -> None:
        async with turn:
            output = await in_thread(feeder.advance, side, chunk)
            if output is not None and len(output):
                await send(output)

    async def read(side: int) -> None:
        async for chunk in inputs[side]:
            await advance(side, chunk)
        await advance(side, None)

    await together(*map(read, range(len(inputs))))


class _Feeder:
    """Holds the rows that an operator's strategy must keep, and applies its kernel when it can."""

    def __init__(self, step: OperatorStep, ordered: Sequence[bool]) -> None:
        self._step, self._kernel = step, step.resolved.node.kernel
        self._strategy = _strategy(self._kernel, ordered)
        self._held: list[list[Frame]] = [[] for _ in ordered]
        self._ended = [False] * len(ordered)

    def advance(self, side: int, chunk: Frame | None) -> Frame | None:
        """Take in a chunk, or None for the end of that input, and give the rows that it yields."""
        if chunk is None:
            self._ended[side] = True
        else:
            self._held[side].append(chunk)
        inputs = self._inputs(side, chunk)
        return self._step.apply(inputs)[0] if inputs else None

    def _inputs(self, side: int, chunk: Frame | None) -> list[Frame]:
        held, ended = self._held, self._ended
        match self._strategy:
            case Strategy.PER_ROW if held[0]:
                return [held[0].pop()]
            case Strategy.ACCUMULATE if held[0]:
                rows, size = concat(held[0]), self._kernel.settings()["batch_size"]
                ready = len(rows) if ended[0] else len(rows) // size * size
                held[0] = [rows.slice(ready)]
                return [rows.slice(0, ready)]
            case Strategy.BUILD_PROBE if ended[1] and held[0]:
                probe, held[0] = self._all_of(0), []
                return [probe, self._all_of(1)]
            case Strategy.SYMMETRIC_HASH if chunk is not None and held[1 - side]:
                return [chunk if at == side else self._all_of(at) for at in (0, 1)]
            case Strategy.BARRIER if all(ended):
                return [self._all_of(at) for at in range(len(held))]
        return []

    def _all_of(self, side: int) -> Frame:
        if len(held := self._held[side]) > 1:
            held[:] = [concat(held).sorted()]
        return held[0] if held else self._step.resolved.inputs[side].layout


@dataclass
class Siblings:
    """Nodes that share a function. One waits for a key that another is calling, and reuses it."""

    steps: list[FunctionStep] = field(default_factory=list)
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def submit(self, step: FunctionStep, chunk: Frame, tell: Callable[[], None]) -> Arguments:
        """Queue the calls that `chunk` needs and that no sibling has made."""
        async with self._turn:
            if others := [each.calls for each in self.steps if each.calls and each is not step]:
                keys = (await in_thread(step.resolved.binding.of, chunk, step.resolved.salt)).keys
                for other in others:
                    while await in_thread(other.owes, keys):
                        await asyncio.sleep(_POLL * 5)
            return await in_thread(step.submit, chunk, tell)


async def stream_function(
    step: FunctionStep, siblings: Siblings, chunks: Chunks, send: Send, backlog: int
) -> None:
    """Run a function. Rows leave in the order in which they came, once they are committed."""
    loop, news = asyncio.get_running_loop(), asyncio.Event()
    waiting: asyncio.Queue[tuple[Frame, Arguments] | None] = asyncio.Queue(backlog)
    skips, short = step.resolved.node.config.on_error == "skip", False

    def tell() -> None:
        loop.call_soon_threadsafe(news.set)

    async def read() -> None:
        nonlocal short
        try:
            async for chunk in chunks:
                await waiting.put((chunk, await siblings.submit(step, chunk, tell)))
        except Incomplete:
            short = True
        await waiting.put(None)

    async def write() -> None:
        nonlocal short
        while item := await waiting.get():
            chunk, keys, rejected = item[0], item[1].keys, item[1].rejected
            while len(chunk):
                await _pause(step, len(chunk) * _PAUSE_PER_ROW)
                news.clear()
                output, count, failed = await in_thread(step.finished, chunk, keys, rejected)
                short |= failed and not skips
                if len(output):
                    await send(output)
                chunk, keys = chunk.slice(count), keys.slice(count)
                rejected = {at - count: why for at, why in rejected.items() if at >= count}
                if len(chunk):
                    await news.wait()

    try:
        await together(read(), write())
    finally:
        await in_thread(step.stop)
    if short or (step.calls and step.calls.gave_up):
        raise Incomplete


async def _pause(step: FunctionStep, seconds: float) -> None:
    """Wait so long, or until the step's calls are over."""
    end = monotonic() + seconds
    while step.calls and not step.calls.is_over() and (left := end - monotonic()) > 0:
        await asyncio.sleep(min(left, _POLL))
