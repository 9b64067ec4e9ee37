"""The async runner: nodes that have calls to make run at once, joined by channels.

Streaming decides only when calls are made. Each node is then settled as in a synchronous run,
with its results already known, so both runners publish the same snapshots.
"""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from contextvars import copy_context
from typing import Any

from orca_core.engine.channels import BroadcastChannel, ReadableChannel, WritableChannel
from orca_core.engine.evaluation import Evaluation
from orca_core.engine.steps.function import FunctionStep
from orca_core.engine.strategies import Chunks, Incomplete, stays_ordered, stream, together
from orca_core.errors import InputValidationError, RowsFailedError
from orca_core.graph.nodes import CacheMode, FunctionNode, Node, OperatorNode, upstream_first
from orca_core.model.frame import Frame
from orca_core.operators.kernel import Kept


class Streaming:
    """One async pass over the nodes of an evaluation."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        self._channels: dict[Node, BroadcastChannel[Frame | None]] = {}
        self._ordered: dict[Node, bool] = {}

    async def run(self) -> None:
        """Settle every node."""
        evaluation = self._evaluation
        options = evaluation.run.options
        while not (options.where or options.limit is not None) and (live := await self._live()):
            with ExitStack() as stack:
                await self._take_turns(live, stack)
                for step in map(evaluation.steps.get, live):
                    if isinstance(step, FunctionStep):
                        stack.callback(step.stop)
                await together(*[self._task(node) for node in live])
            for node in live:
                await asyncio.to_thread(evaluation.settle, node)
        await asyncio.to_thread(evaluation.settle_in_turn)

    async def _live(self) -> list[Node]:
        """The nodes to stream next: functions that can start, and what lies between them."""
        pending = await asyncio.to_thread(self._evaluation.settle_without_calls)
        able: set[Node] = set()
        for node in pending:
            settled = [self._evaluation.settled.get(parent) for parent in node.inputs]
            waits = [p for p, outcome in zip(node.inputs, settled, strict=True) if outcome is None]
            if (
                able.issuperset(waits)
                and all(s.snapshot for s in settled if s)
                and _streams(node, waits)
            ):
                able.add(node)
        functions = [node for node in pending if node in able and isinstance(node, FunctionNode)]
        return [node for node in upstream_first(functions) if node in able]

    async def _take_turns(self, live: list[Node], stack: ExitStack) -> None:
        """Wait for other runs of the same work, in one order so that two cannot block each other."""
        turns = {}
        for node in live:
            step, parent = (
                self._evaluation.steps[node],
                self._evaluation.settled.get(node.inputs[0]),
            )
            if isinstance(step, FunctionStep) and parent and parent.snapshot:
                turns[step.resolved.identity, parent.snapshot.data_version] = step.turn(
                    parent.snapshot
                )
        for key in sorted(turns):
            await asyncio.to_thread(stack.enter_context, turns[key])

    def _task(self, node: Node) -> Awaitable[None]:
        """Wire a node to its inputs now, and give the work to run."""
        evaluation, step = self._evaluation, self._evaluation.steps[node]
        size = evaluation.run.options.config.channel_buffer_size
        parents = [parent.node for parent in step.resolved.inputs]
        readers = {
            at: self._channels[p].add_reader()
            for at, p in enumerate(parents)
            if p not in evaluation.settled
        }
        inputs = [
            _received(readers[at]) if at in readers else self._whole(p)
            for at, p in enumerate(parents)
        ]
        ordered = [p in evaluation.settled or self._ordered[p] for p in parents]
        channel = self._channels[node] = BroadcastChannel(size)
        self._ordered[node] = stays_ordered(node, ordered)

        async def run() -> None:
            with evaluation.working_on(node):
                try:
                    await stream(step, ordered, inputs, channel.send, size)
                except Incomplete:
                    await channel.send(None)
            await channel.close()
            await together(*map(_discard, readers.values()))

        return run()

    async def _whole(self, node: Node) -> Chunks:
        snapshot = self._evaluation.settled[node].snapshot
        assert snapshot
        yield await asyncio.to_thread(self._evaluation.run.frame, snapshot)


async def execute_node(
    evaluation: Evaluation,
    node: Node,
    inputs: Sequence[ReadableChannel[Frame]],
    output: WritableChannel[Frame],
) -> None:
    """Stream one node between a caller's channels. It caches results, and publishes only sources."""
    run = evaluation.run
    try:
        if not isinstance(node, FunctionNode | OperatorNode):
            await asyncio.to_thread(evaluation.settle_in_turn)
            if snapshot := evaluation.settled[node].snapshot:
                await output.send(run.frame(snapshot))
            return
        if len(inputs) != len(node.inputs):
            raise InputValidationError(f"It takes {len(node.inputs)} channels, not {len(inputs)}.")
        ordered: dict[Node, bool] = {}
        for each in evaluation.nodes:
            parents = [parent.node for parent in evaluation.resolved[each].inputs]
            ordered[each] = stays_ordered(each, [ordered[parent] for parent in parents])
        step, given = evaluation.steps[node], list(zip(node.inputs, inputs, strict=True))
        parents = [parent.node for parent in step.resolved.inputs]
        chunks = [aiter(given.pop([n for n, _ in given].index(parent))[1]) for parent in parents]
        with ExitStack() as stack, evaluation.working_on(node):
            if isinstance(step, FunctionStep):
                stack.callback(step.stop)
            size = run.options.config.channel_buffer_size
            await stream(step, [ordered[p] for p in parents], chunks, output.send, size)
    except Incomplete:
        raise RowsFailedError(f"Rows of {node.label!r} failed. `run()` reports each one.") from None
    finally:
        await output.close()


def _streams(node: Node, waits: list[Node]) -> bool:
    """Whether a node can start before `waits` have ended."""
    if isinstance(node, FunctionNode):
        return node.config.max_calls is None or not waits  # the limit needs the whole count first
    if not isinstance(node, OperatorNode) or node.cache_mode is CacheMode.REPLAY:
        return False
    return (
        node.kernel.kept is not Kept.ROWS and not node.kernel.is_volatile()
    )  # user code runs once


async def _received(reader: ReadableChannel[Frame | None]) -> Chunks:
    async for chunk in reader:
        if chunk is None:
            raise Incomplete
        yield chunk


async def _discard(reader: ReadableChannel[Frame | None]) -> None:
    async for _ in reader:
        pass


def run_to_completion(work: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Run async work from ordinary code, also where a loop is running, as in a notebook."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return asyncio.run(work())
    loop = asyncio.new_event_loop()
    task = loop.create_task(work(), context=copy_context())
    with ThreadPoolExecutor(1, "orca-loop") as thread:
        running = thread.submit(loop.run_until_complete, asyncio.wait([task]))
        try:
            running.result()
        finally:  # an interrupt lands here, and the work must wind down before it goes on
            loop.call_soon_threadsafe(task.cancel)
            running.result()
            thread.submit(loop.run_until_complete, loop.shutdown_default_executor()).result()
            loop.close()
    return task.result()
