"""The async runner: nodes that have calls to make run at once, joined by channels.

Streaming decides only when calls are made. Each node is then settled as in a synchronous run,
with its results already known, so both runners publish the same snapshots.
"""

from collections import defaultdict
from collections.abc import Coroutine
from contextlib import ExitStack
from typing import Any

from orca_core.engine.channels import BroadcastChannel, ReadableChannel
from orca_core.engine.concurrency import in_thread, run_to_completion, together
from orca_core.engine.evaluation import Evaluation
from orca_core.engine.steps.function import FunctionStep
from orca_core.engine.steps.operator import OperatorStep
from orca_core.engine.strategies import (
    Chunks,
    Incomplete,
    Siblings,
    stays_ordered,
    stream_function,
    stream_operator,
)
from orca_core.graph.nodes import CacheMode, FunctionNode, Node, OperatorNode, upstream_first
from orca_core.model.frame import Frame
from orca_core.operators.kernel import Kept


def settle_streaming(evaluation: Evaluation) -> None:
    """Settle every node. A trial takes its rows from whole inputs, so it does not stream."""
    options = evaluation.run.options
    while not options.where and options.limit is None and (wave := _next_wave(evaluation)):
        with ExitStack() as stack:
            _take_turns(evaluation, wave, stack)
            run_to_completion(_Wave(evaluation).run(wave))
        for node in wave:
            evaluation.settle(node)
    evaluation.settle_in_turn()


def _next_wave(evaluation: Evaluation) -> list[Node]:
    """The nodes to stream next: functions that can start, and what lies between them."""
    able: dict[Node, None] = {}
    for node in evaluation.settle_without_calls():
        waits = [parent for parent in node.inputs if parent not in evaluation.settled]
        intact = all(evaluation.settled[p].snapshot for p in node.inputs if p not in waits)
        if intact and all(parent in able for parent in waits) and _streams(node, waits):
            able[node] = None
    functions = [node for node in able if isinstance(node, FunctionNode)]
    return [node for node in upstream_first(functions) if node in able]


def _streams(node: Node, waits: list[Node]) -> bool:
    """Whether a node can start before `waits` have ended."""
    if isinstance(node, FunctionNode):
        return node.config.max_calls is None or not waits  # the limit needs the whole count first
    if not isinstance(node, OperatorNode) or node.cache_mode is CacheMode.REPLAY:
        return False
    # Settling applies the kernel again, which a user's code might notice.
    return node.kernel.kept is not Kept.ROWS and not node.kernel.is_volatile()


def _take_turns(evaluation: Evaluation, wave: list[Node], stack: ExitStack) -> None:
    """Wait for other runs of the same work, in one order so that two cannot block each other."""
    turns = {}
    for node in wave:
        step, parent = evaluation.steps[node], evaluation.settled.get(node.inputs[0])
        if isinstance(step, FunctionStep) and parent and (given := parent.snapshot):
            turns[step.resolved.identity, given.data_version] = step.turn(given)
    for key in sorted(turns):
        stack.enter_context(turns[key])


class _Wave:
    """Nodes that run at once. On a channel, None says that rows are missing for good."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation = evaluation
        self._buffer = evaluation.run.options.config.channel_buffer_size
        self._channels: dict[Node, BroadcastChannel[Frame | None]] = {}
        self._ordered: dict[Node, bool] = {}
        self._siblings: defaultdict[str, Siblings] = defaultdict(Siblings)

    async def run(self, nodes: list[Node]) -> None:
        await together(*[self._wired(node) for node in nodes])

    def _wired(self, node: Node) -> Coroutine[Any, Any, None]:
        """Attach a node to its inputs now, before any of them can send, and give its work."""
        step = self._evaluation.steps[node]
        parents = [parent.node for parent in step.resolved.inputs]
        readers = [self._channels[p].add_reader() if p in self._channels else None for p in parents]
        inputs = [
            _received(r) if r else self._whole(p) for p, r in zip(parents, readers, strict=True)
        ]
        ordered = [self._ordered.get(parent, True) for parent in parents]
        self._ordered[node] = stays_ordered(node, ordered)
        output = self._channels[node] = BroadcastChannel(self._buffer)

        async def work() -> None:
            with self._evaluation.working_on(node):
                try:
                    if isinstance(step, OperatorStep):
                        await stream_operator(step, ordered, inputs, output.send)
                    elif isinstance(step, FunctionStep):
                        (siblings := self._siblings[step.resolved.code.hash]).steps.append(step)
                        await stream_function(step, siblings, inputs[0], output.send, self._buffer)
                except Incomplete:
                    await together(output.send(None), *map(_discard, filter(None, readers)))
            await output.close()

        return work()

    async def _whole(self, node: Node) -> Chunks:
        snapshot = self._evaluation.settled[node].snapshot
        assert snapshot
        yield await in_thread(self._evaluation.run.frame, snapshot)


async def _received(reader: ReadableChannel[Frame | None]) -> Chunks:
    async for chunk in reader:
        if chunk is None:
            raise Incomplete
        yield chunk


async def _discard(reader: ReadableChannel[Frame | None]) -> None:
    """Let a writer finish for the sake of its other readers."""
    async for _ in reader:
        pass
