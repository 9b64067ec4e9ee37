"""The one evaluator: it brings nodes up to date, with a store or without."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime

import polars as pl

from orca_core.engine.concurrency import plain_ctrl_c
from orca_core.engine.report import NodeReport, RunReport
from orca_core.engine.run import Run, RunOptions, Settled, settled
from orca_core.engine.steps.function import FunctionStep
from orca_core.engine.steps.operator import OperatorStep
from orca_core.engine.steps.source import DerivedStep, SourceStep
from orca_core.errors import InputValidationError, RowsFailedError, choices
from orca_core.graph.nodes import (
    DerivedNode,
    FunctionNode,
    Node,
    OperatorNode,
    SourceNode,
    partitioned_by,
    upstream_first,
)
from orca_core.graph.resolved import Resolved, resolve_function, resolve_operator
from orca_core.model.display import counted
from orca_core.model.frame import Frame
from orca_core.operators.kernel import Kept
from orca_core.store.catalog import RunRecord
from orca_core.store.store import Store

Step = SourceStep | DerivedStep | OperatorStep | FunctionStep


class Evaluation:
    """One pass over `targets` and, unless the options say otherwise, all that they rest on."""

    def __init__(
        self,
        targets: Sequence[Node],
        store: Store | None,
        options: RunOptions,
        *,
        results: Store | None = None,
        pipeline: str | None = None,
    ) -> None:
        everything, part = upstream_first(targets), options.partition
        self.pipeline, chosen = pipeline, set(everything if options.upstream is True else targets)
        self.nodes = [node for node in everything if node in chosen]
        parts = partitioned_by(part.tag, everything) if part else set()
        if part and (whole := [n.label for n in targets if n not in parts]):
            raise InputValidationError(
                f"{whole} need rows of more than one value of {part.tag!r}, so they cannot be run "
                "for a partition. Leave them out of targets=, and run them with upstream=False."
            )
        self.run = Run(store, results, options, parts)
        for node in everything:
            if isinstance(node, SourceNode):
                self.run.types |= {type_: type_ for type_ in node.reader.types}
            elif isinstance(node, FunctionNode):
                self.run.types |= {type_: type_ for type_ in node.function.outputs.types.values()}
        self.steps: dict[Node, Step] = {}
        self.resolved = self.run.resolved
        self.settled: dict[Node, Settled] = {}
        self._seconds: dict[Node, float] = {}
        self._started, self._clock = datetime.now(UTC), time.perf_counter()

    def resolve(self, *, peek: bool = False) -> "Evaluation":
        """Find every version, schema and identity, so that a mistake shows before any call."""
        for node in self.nodes:
            inputs = [self.resolved.get(p) or self._take_published(p) for p in node.inputs]
            with self.working_on(node):
                step = self.steps[node] = self._step(node, inputs, peek)
            self.resolved[node] = step.resolved
        tags = dict.fromkeys(name for each in self.resolved.values() for name in each.layout.tags)
        for name in self.run.options.where or () if self.run.options.upstream is True else ():
            if name not in tags:
                raise InputValidationError(f"where= names no tag: {name!r}. {choices(name, tags)}")
        return self

    def traced_layout(self, node: Node) -> Frame:
        """A resolved node's layout, with the source-info columns that its rows would have."""
        traced: dict[Node, Frame] = {}
        for each in self.nodes:
            step, layout = self.steps[each], self.resolved[each].layout
            inputs = [traced[parent.node] for parent in step.resolved.inputs]
            if isinstance(step, OperatorStep) and step.resolved.node.kernel.kept is not Kept.ROWS:
                layout = step.apply(inputs)[0]
            elif isinstance(each, FunctionNode):
                layout = each.predict(inputs)
            traced[each] = layout.map_columns(
                lambda _, c: (
                    c if c.cells is not None else replace(c, cells=pl.Series(dtype=pl.String))
                )
            )
        return traced[node]

    def inputs_of(self, node: Node) -> list[Settled]:
        """The outcomes of a node's inputs, in canonical order."""
        return [self.settled[parent.node] for parent in self.resolved[node].inputs]

    def settle(self, node: Node) -> Settled:
        """Bring one node up to date. Its inputs are settled."""
        step, inputs = self.steps[node], self.inputs_of(node)
        with self.working_on(node):
            if self._is_blocked(node, inputs):
                outcome = Settled(NodeReport(node.kind, "blocked"))
            else:
                outcome = step.settle(*inputs)
        self.settled[node] = outcome
        return outcome

    def settle_without_calls(self) -> list[Node]:
        """Settle every node that needs no call, so that its errors come first. Gives the rest."""
        for node in self.nodes:
            if node in self.settled or not all(parent in self.settled for parent in node.inputs):
                continue
            step, inputs = self.steps[node], self.inputs_of(node)
            if not isinstance(step, FunctionStep):
                self.settle(node)
            elif inputs[0].snapshot:
                with self.working_on(node):
                    if same := step.unchanged(inputs[0].snapshot):
                        self.settled[node] = same
        return [node for node in self.nodes if node not in self.settled]

    def settle_in_turn(self) -> None:
        """The synchronous runner: one node after the other."""
        for node in self.settle_without_calls():
            step, inputs = self.steps[node], self.inputs_of(node)
            with ExitStack() as stack:
                if isinstance(step, FunctionStep) and inputs[0].snapshot:
                    stack.enter_context(step.turn(inputs[0].snapshot))
                self.settle(node)

    @contextmanager
    def running(self, *, always_record: bool) -> Iterator[None]:
        """Resolve, let the block settle the nodes, then finish writing and record the run."""
        run, status = self.run, "interrupted"
        stores = [] if run.options.dry else self._stores()
        with plain_ctrl_c(), ExitStack() as stack:
            existing = [store for store in stores if store.exists()]
            for store in existing:
                stack.enter_context(store.writing())
            self.resolve()
            for store in stores:
                if store not in existing:  # only now, so that a mistake leaves no empty store
                    stack.enter_context(store.writing())
            try:
                yield
                status = "failed" if self._failed() else "ok"
            except Exception:
                status = "failed"
                raise
            finally:
                with closing(run.publisher):  # which is still writing meanwhile
                    if self.pipeline and stores:
                        run.save_digests()
                if run.store and self.pipeline and stores and (always_record or run.changed):
                    run.store.catalog.record_run(self._record(self.pipeline, status))
        if failed := self._failed():
            raise RowsFailedError(_message(failed), self.report())

    def report(self) -> RunReport:
        """What has happened so far."""
        nodes = {
            self.name_of(node): replace(self.settled[node].report, seconds=self._seconds[node])
            for node in self.nodes
            if node in self.settled
        }
        return RunReport(self.run.options.run_id, nodes, time.perf_counter() - self._clock)

    def name_of(self, node: Node) -> str:
        """A node's label, after its pipeline's name if that is another."""
        foreign = node.pipeline not in (self.pipeline, None)
        return f"{node.pipeline}/{node.label}" if foreign else node.label or node.default_label()

    @contextmanager
    def working_on(self, node: Node) -> Iterator[None]:
        """Charge a block's time, file digests and mistakes to `node`."""
        began = time.perf_counter()
        try:
            with node.blamed(), self.run.digests(node).active():
                yield
        finally:
            self._seconds[node] = self._seconds.get(node, 0.0) + time.perf_counter() - began

    def _step(self, node: Node, inputs: list[Resolved], peek: bool) -> Step:
        if isinstance(node, SourceNode):
            return SourceStep(self.run, node, peek)
        if isinstance(node, DerivedNode):
            return DerivedStep(self.run, node, inputs)
        if isinstance(node, OperatorNode):
            return OperatorStep(self.run, resolve_operator(node, inputs))
        assert isinstance(node, FunctionNode)
        return FunctionStep(self.run, resolve_function(node, inputs[0]))

    def _take_published(self, node: Node) -> Resolved:
        """Stand an input's published snapshot in for the input."""
        run, address = self.run, self.run.address(node)
        assert run.store and address
        snapshot = run.upstream(self.name_of(node), address)
        if snapshot.kind == "parts":
            run.keep(node, snapshot)
        head = run.store.catalog.head(address)
        self.settled[node] = replace(
            settled(node, snapshot, snapshot), causes=head.causes if head else ()
        )
        layout = run.replay.layout(snapshot).revived(run.types)
        self.resolved[node] = Resolved(node, layout, snapshot.pipeline_hash)
        return self.resolved[node]

    def _is_blocked(self, node: Node, inputs: list[Settled]) -> bool:
        """Whether an input failed, or lacks rows that this node cannot do without."""
        partial = [not each.complete for each in inputs]
        if any(each.snapshot is None for each in inputs):
            return True
        if not any(partial) or isinstance(node, FunctionNode):
            return False
        options = self.run.options
        tags: list[str | None] = [*(options.where or ())] if options.limit is None else [None]
        return not (
            isinstance(node, OperatorNode) and all(node.kernel.is_local(t, partial) for t in tags)
        )

    def _stores(self) -> list[Store]:
        own = (Store(n.place) for n in self.nodes if isinstance(n, FunctionNode) and n.place)
        stores = (self.run.store, self.run.results, *own)
        return list({store.place: store for store in stores if store}.values())

    def _failed(self) -> dict[str, NodeReport]:
        return {
            self.name_of(node): outcome.report
            for node, outcome in self.settled.items()
            if outcome.report.status == "failed"
        }

    def _record(self, pipeline: str, status: str) -> RunRecord:
        report = self.report()
        nodes = {
            name: {**vars(report[name]), "partition": address.partition}
            for node in self.nodes
            if (address := self.run.address(node)) and (name := self.name_of(node)) in report
        }
        return RunRecord(
            report.run_id, pipeline, self._started.isoformat(), report.seconds, status, nodes
        )


def _message(failed: Mapping[str, NodeReport]) -> str:
    lines = []
    for label, report in failed.items():
        lines += [
            f"{counted(report.failed, 'row')} of {label!r} failed.",
            *(f"  {n}" for n in report.notes),
        ]
    return "\n".join(
        [*lines, "Finished rows are kept. `errors()` on the node has every traceback."]
    )
