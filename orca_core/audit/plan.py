"""What a run would compute, found with the runner's own look-up."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from orca_core.audit.forecast import Forecast, through_operator, with_unknown_outputs
from orca_core.engine.evaluation import Evaluation
from orca_core.engine.report import ByLabel, NodeReport
from orca_core.engine.run import Settled
from orca_core.engine.steps import causes
from orca_core.engine.steps.function import FunctionStep
from orca_core.engine.steps.operator import OperatorStep
from orca_core.graph.nodes import DerivedNode, Node, as_source
from orca_core.model.display import Figure, Table, counted
from orca_core.store.snapshots import Snapshot

_PENDING = Snapshot("pending", "operator", 0, "", "", {})
"""Stands for a snapshot that only a run can make."""
_UNBOUNDED = "nothing bounds its rows, or the calls below it, until its input has been computed"


@dataclass(frozen=True)
class NodePlan:
    """What a run would do to one node."""

    kind: str
    rows: int | None
    to_compute: int | None = 0
    """Calls to make. None if nothing bounds them until a node upstream has run."""
    to_reuse: int = 0
    exact: bool = True
    """If not, `to_compute` is the most that there can be."""
    exact_rows: bool = True
    """The same for `rows`."""
    seconds: float | None = 0.0
    """What the calls would take one after another, by earlier calls. None if there were none."""
    reasons: Sequence[str] = ()
    """What changed since it was last published."""
    notes: Sequence[str] = ()


@dataclass(frozen=True, repr=False)
class Plan(ByLabel[NodePlan]):
    """Node plans by label. It prints as a table."""

    nodes: Mapping[str, NodePlan]

    @property
    def to_compute(self) -> int | None:
        """The most calls that a run would make, or None if that has no bound yet."""
        counts = [node.to_compute for node in self.nodes.values()]
        return None if None in counts else sum(filter(None, counts))

    def _table(self) -> Table:
        rows: list[list[object]] = []
        for label, node in self.nodes.items():
            size, calls = (
                Figure("?" if n is None else f"{'' if exact else '≤ '}{n:,}")
                for n, exact in ((node.rows, node.exact_rows), (node.to_compute, node.exact))
            )
            seconds = Figure("?") if node.seconds is None else node.seconds
            work = [calls, node.to_reuse, seconds] if node.kind == "function" else [""] * 3
            rows.append([label, node.kind, size, *work, "; ".join(node.reasons)])
        notes = [f"{label}: {note}" for label, node in self.nodes.items() for note in node.notes]
        if not all(node.exact and node.exact_rows for node in self.nodes.values()):
            notes.append("≤ is an upper bound, and ? has none: they rest on calls yet to be made.")
        return "", ["node", "kind", "rows", "compute", "reuse", "seconds", "why"], rows, notes


def plan(evaluation: Evaluation) -> Plan:
    """Walk a dry evaluation as a run would."""
    planner = _Planner(evaluation.resolve())
    return Plan({evaluation.name_of(node): planner.plan(node) for node in evaluation.nodes})


class _Planner:
    """Settles the nodes that need no call, and forecasts the rows of the others."""

    def __init__(self, evaluation: Evaluation) -> None:
        self._evaluation, self._run = evaluation, evaluation.run
        self._forecasts: dict[Node, Forecast | None] = {}
        self._claimed: dict[str, pl.Series] = {}
        """By code, the keys that an earlier node will have computed."""
        self._unforeseen: set[str] = set()
        """The code that will also be called with arguments that are not known yet."""

    def plan(self, node: Node) -> NodePlan:
        evaluation, step = self._evaluation, self._evaluation.steps[node]
        parents = [each.node for each in step.resolved.inputs]
        inputs, settled = evaluation.inputs_of(node), self._forecasts.keys().isdisjoint(parents)
        if isinstance(step, FunctionStep):
            with evaluation.working_on(node):
                found = self._function(step, inputs[0], settled)
            code = step.resolved.code.code
            state = [f"state, not identity: {', '.join(code.state)}"] if code and code.state else []
            return replace(found, notes=[*found.notes, *state])
        if settled:
            report = evaluation.settle(node).report
            return NodePlan(node.kind, report.rows, reasons=report.reasons)
        given, previous = [self._rows(each) for each in parents], self._run.head(node)[1]
        forecast, known = None, [each for each in given if each]
        if len(known) == len(given) and isinstance(node, DerivedNode):
            forecast = replace(known[0], frame=as_source(known[0].frame, node.source_id))
        elif len(known) == len(given) and isinstance(step, OperatorStep):
            forecast = through_operator(step, known)
        edited = previous and previous.detail.get("identity", "") != step.resolved.identity
        own = [f"operator `{node.label}` changed"] if edited else []
        found = self._pending(node, forecast, causes.combined(own, inputs, previous))
        unbounded = forecast is None and len(known) == len(given)
        return replace(found, notes=[_UNBOUNDED] if unbounded else [])

    def _function(self, step: FunctionStep, parent: Settled, settled: bool) -> NodePlan:
        node, code = step.resolved.node, step.resolved.code.hash
        if settled and parent.snapshot and (same := step.unchanged(parent.snapshot)):
            self._evaluation.settled[node] = same
            return _all_reused(same.report)
        if (given := self._rows(step.resolved.inputs[0].node)) is None:
            self._unforeseen.add(code)
            return replace(
                self._pending(node, None, self._why(step, parent)),
                to_compute=None,
                exact=False,
                seconds=None,
            )
        unknown = given.unknown(step.resolved.binding.columns())
        frame = given.frame.filter(~unknown)
        arguments, misses = step.request(frame)
        refusals = Counter(arguments.rejected.values())
        notes = [f"{counted(n, 'row')} will fail: {why}" for why, n in refusals.most_common(3)]
        if settled and not len(misses) and (not refusals or node.config.on_error == "skip"):
            found = _all_reused(self._evaluation.settle(node).report)
            return replace(found, notes=notes or found.notes)
        keys = arguments.keys.gather(misses)
        claimed = self._claimed.get(code, keys.clear())
        self._claimed[code] = pl.concat([claimed, keys])
        fresh = int((~keys.is_in(claimed.implode())).sum())
        calls = fresh + int(unknown.sum())
        exact = given.exact and not unknown.any() and not (fresh and code in self._unforeseen)
        if unknown.any():
            self._unforeseen.add(code)
        forecast = with_unknown_outputs(step, given, unknown, frame, arguments)
        return replace(
            self._pending(node, forecast, self._why(step, parent)),
            to_compute=calls,
            to_reuse=len(given.frame) - calls - refusals.total(),
            exact=exact,
            seconds=calls * step.cache.seconds_per_call or (None if calls else 0.0),
            notes=notes,
        )

    def _why(self, step: FunctionStep, parent: Settled) -> list[str]:
        """A node whose rows failed has published nothing new, so its causes do not show that."""
        why, run = step.causes(parent), self._run
        address = run.address(step.resolved.node)
        if not (run.store and address and run.store.catalog.head(address, "failures")):
            return why
        return list(dict.fromkeys([*(why if step.previous else []), "rows failed last time"]))

    def _rows(self, node: Node) -> Forecast | None:
        if node in self._forecasts:
            return self._forecasts[node]
        snapshot = self._evaluation.settled[node].snapshot
        return Forecast(self._run.frame(snapshot)) if snapshot else None

    def _pending(self, node: Node, forecast: Forecast | None, why: list[str]) -> NodePlan:
        self._forecasts[node] = forecast
        self._evaluation.settled[node] = Settled(NodeReport(node.kind, "partial"), _PENDING, why)
        if forecast is None:
            return NodePlan(node.kind, None, exact_rows=False, reasons=why)
        return NodePlan(node.kind, len(forecast.frame), exact_rows=forecast.exact, reasons=why)


def _all_reused(report: NodeReport) -> NodePlan:
    rows = report.rows - report.failed
    return NodePlan(report.kind, rows, to_reuse=rows, reasons=report.reasons, notes=report.notes)
