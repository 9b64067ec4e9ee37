"""`async_execute`: one node or pod between channels that its caller made."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from orca_core.engine.channels import ReadableChannel, WritableChannel
from orca_core.engine.concurrency import in_thread, together
from orca_core.engine.evaluation import Evaluation
from orca_core.engine.pairs import frame_of
from orca_core.engine.steps.function import FunctionStep
from orca_core.engine.steps.operator import OperatorStep
from orca_core.engine.strategies import (
    Chunks,
    Incomplete,
    Send,
    Siblings,
    stays_ordered,
    stream_function,
    stream_operator,
)
from orca_core.errors import InputValidationError, RowsFailedError
from orca_core.graph.nodes import FunctionNode, Node, OperatorNode
from orca_core.model.datagrams import Data, Tag
from orca_core.model.frame import Frame, concat

Item = Frame | tuple[Tag, Data]
"""A chunk of rows, or one row."""
Prepared = tuple[Evaluation, Node]


class _Ports:
    """A caller's channels as chunks. A caller who sends pairs gets pairs back."""

    def __init__(
        self, inputs: Sequence[ReadableChannel[Item]], output: WritableChannel[Any]
    ) -> None:
        self.inputs = list(map(self._chunks, inputs))
        self._output, self._in_pairs = output, False

    async def send(self, chunk: Frame) -> None:
        for item in chunk if self._in_pairs else [chunk]:
            await self._output.send(item)

    async def _chunks(self, reader: ReadableChannel[Item]) -> Chunks:
        position = 0
        async for item in reader:
            match item:
                case Frame():
                    yield item
                case (Tag() as tag, Data() as data):
                    self._in_pairs = True
                    yield frame_of(tag, data, position)
                    position += 1
                case _:
                    raise InputValidationError(
                        f"A channel carries chunks or (Tag, Data) pairs, not {type(item).__name__}."
                    )


async def execute_node(
    evaluation: Evaluation,
    node: Node,
    inputs: Sequence[ReadableChannel[Item]],
    output: WritableChannel[Any],
) -> None:
    """Stream one node, then close `output`. It caches results, and publishes only sources."""
    ports = _Ports(inputs, output)
    try:
        await _execute(evaluation, node, ports.inputs, ports.send)
    finally:
        await output.close()


async def execute_pod(
    prepare: Callable[[list[Frame]], Prepared],
    inputs: Sequence[ReadableChannel[Item]],
    output: WritableChannel[Any],
    *,
    same_columns: bool = False,
) -> None:
    """Stream a pod, then close `output`. `prepare` applies the pod to sources of these frames.

    The first item on each channel says what its columns are. A channel that stays empty takes
    the tags of another, and with `same_columns` its data columns too.
    """
    ports = _Ports(inputs, output)
    relays = [_Relay(chunks) for chunks in ports.inputs]

    async def run() -> None:
        layouts = [await relay.layout() for relay in relays]
        if (known := next((each for each in layouts if each is not None), None)) is None:
            return
        empty = known if same_columns else replace(known, data={})
        evaluation, node = prepare([empty if each is None else each for each in layouts])
        if len(node.inputs) == len(inputs) and not any(parent.inputs for parent in node.inputs):
            await _execute(evaluation, node, [relay.chunks() for relay in relays], ports.send)
        else:  # the pod makes several nodes, such as a join and a function
            held = [[chunk async for chunk in relay.chunks()] for relay in relays]
            whole = [concat(chunks).sorted() if chunks else empty for chunks in held]
            await _send_all(*prepare(whole), ports.send)

    try:
        await together(run(), *(relay.pump() for relay in relays))
    finally:
        await output.close()


class _Relay:
    """Reads ahead until its chunks are wanted, so that a writer of several inputs cannot block."""

    def __init__(self, source: Chunks) -> None:
        self._source, self._wanted = source, False
        self._queue: asyncio.Queue[Frame | None] = asyncio.Queue()
        self._layout: Frame | None = None
        self._begun = asyncio.Event()

    async def pump(self) -> None:
        async for chunk in self._source:
            self._layout = chunk.layout() if self._layout is None else self._layout
            self._begun.set()
            self._queue.put_nowait(chunk)
            if self._wanted:
                await self._queue.join()
        self._begun.set()
        self._queue.put_nowait(None)

    async def layout(self) -> Frame | None:
        """That of the first chunk, or None if there is none."""
        await self._begun.wait()
        return self._layout

    async def chunks(self) -> Chunks:
        self._wanted = True
        while (chunk := await self._queue.get()) is not None:
            self._queue.task_done()
            yield chunk


async def _execute(evaluation: Evaluation, node: Node, inputs: list[Chunks], send: Send) -> None:
    takes = len(node.inputs) if isinstance(node, FunctionNode | OperatorNode) else 0
    if len(inputs) != takes:
        raise InputValidationError(
            f"{evaluation.name_of(node)!r} takes {takes} input channels, not {len(inputs)}."
        )
    if not takes:
        return await _send_all(evaluation, node, send)
    with ExitStack() as stack:
        await in_thread(stack.enter_context, evaluation.running(always_record=False))
        stack.enter_context(evaluation.working_on(node))
        step, given = evaluation.steps[node], list(zip(node.inputs, inputs, strict=True))
        parents = [parent.node for parent in step.resolved.inputs]  # in canonical order
        inputs = [given.pop([n for n, _ in given].index(parent))[1] for parent in parents]
        if isinstance(step, OperatorStep):
            ordered = _ordered(evaluation)
            return await stream_operator(step, [ordered[p] for p in parents], inputs, send)
        assert isinstance(step, FunctionStep)
        chunks = inputs[0] if step.resolved.node.config.max_calls is None else _at_once(inputs[0])
        backlog = evaluation.run.options.config.channel_buffer_size
        try:
            return await stream_function(step, Siblings(), chunks, send, backlog)
        except Incomplete:
            failures = step.calls.failures.values() if step.calls else ()
            why = next((f.traceback or f.error for f in failures), "An argument does not fit.")
            raise RowsFailedError(f"Rows of {evaluation.name_of(node)!r} failed.\n{why}") from None


async def _send_all(evaluation: Evaluation, node: Node, send: Send) -> None:
    def rows() -> Frame:
        with evaluation.running(always_record=False):
            evaluation.settle_in_turn()
        snapshot = evaluation.settled[node].snapshot
        assert snapshot
        return evaluation.run.frame(snapshot)

    await send(await in_thread(rows))


async def _at_once(chunks: Chunks) -> Chunks:
    if held := [chunk async for chunk in chunks]:
        yield concat(held)


def _ordered(evaluation: Evaluation) -> dict[Node, bool]:
    """For each node, whether it would send its rows in canonical order."""
    ordered: dict[Node, bool] = {}
    for node, resolved in evaluation.resolved.items():
        ordered[node] = stays_ordered(node, [ordered[parent.node] for parent in resolved.inputs])
    return ordered
