"""Computing published rows again, apart from the store, and comparing."""

import platform
import random
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import polars as pl

from orca_core.audit.certificate import Certificate, NodeVerdict, rows_digest
from orca_core.audit.changes import changes
from orca_core.audit.lineage import Lineage
from orca_core.audit.outdated import published
from orca_core.audit.text import tag_text
from orca_core.engine.cache import bases_of
from orca_core.engine.calls import made_with
from orca_core.engine.evaluation import Evaluation
from orca_core.engine.file_checks import FileCheck
from orca_core.engine.run import Run
from orca_core.engine.steps.function import FunctionStep
from orca_core.engine.steps.operator import OperatorStep
from orca_core.errors import InputValidationError, choices
from orca_core.functions.config import require_count
from orca_core.functions.environment import git_state, package_versions
from orca_core.graph.nodes import CacheMode, FunctionNode, Node
from orca_core.model.frame import Frame, concat
from orca_core.model.indexing import INDEX, positions
from orca_core.store.snapshots import Snapshot

Measure = Callable[[Any, Any], object]
"""Says whether a stored result and a fresh one agree. Several outputs come as a dict."""
_EXAMPLES = 3
_PACKAGES = ("orca-dagster", "polars", "pyarrow", "deltalake")


def verify(
    evaluation: Evaluation, sample: int | None, equivalence: Mapping[str, Measure], seed: int | None
) -> Certificate:
    """Check each node of a dry evaluation against what it published."""
    require_count("sample", sample, 1)
    seed = random.getrandbits(32) if seed is None else seed
    verifier = _Verifier(evaluation.resolve(), sample, equivalence, random.Random(seed))
    nodes = {evaluation.name_of(node): verifier.verdict(node) for node in evaluation.nodes}
    folders = (bases_of(node)[1] for node in evaluation.nodes if isinstance(node, FunctionNode))
    environment = {
        "platform": platform.platform(),
        "packages": package_versions(_PACKAGES),
        "git": git_state(next(folders, ".")),
    }
    time = datetime.now(UTC).isoformat(timespec="seconds")
    return Certificate(evaluation.pipeline or "", time, environment, sample, seed, nodes)


def check_measures(equivalence: Mapping[str, Measure], nodes: Mapping[str, Node]) -> None:
    """Refuse a measure that no function would be compared by."""
    known = [
        name
        for label, node in nodes.items()
        if isinstance(node, FunctionNode) and not node.function.deterministic
        for name in (label, node.function.name)
    ]
    for name, measure in equivalence.items():
        if not callable(measure):
            raise InputValidationError(
                f"The measure for {name!r} takes the stored and the fresh result, as math.isclose "
                f"does. It cannot be {type(measure).__name__}."
            )
        if name not in known:
            raise InputValidationError(
                f"equivalence= names {name!r}, which is no function with deterministic=False; all "
                f"others are compared by hash. {choices(name, dict.fromkeys(known))}"
            )


class _Verifier:
    def __init__(
        self,
        evaluation: Evaluation,
        sample: int | None,
        measures: Mapping[str, Measure],
        chance: random.Random,
    ) -> None:
        self._evaluation, self._run = evaluation, evaluation.run
        self._sample, self._measures, self._chance = sample, measures, chance
        self._lineage = Lineage(self._run.replay)

    def verdict(self, node: Node) -> NodeVerdict:
        step, whole = self._evaluation.steps[node], published(self._run, node)
        if whole is None:
            return NodeVerdict(node.kind, "missing", notes=["it has no published rows"])
        parts = self._lineage.parts(whole)
        verdict = NodeVerdict(
            node.kind,
            "verified",
            rows=whole.rows,
            checked=whole.rows,
            pipeline=node.pipeline or "",
            label=node.label,
            identity=parts[0].detail.get("identity"),
            versions=[part.notes["version"] for part in parts if part.notes.get("version")],
            snapshots=[part.id for part in parts],
            digest=rows_digest(self._run.replay, whole.id),
        )
        with self._evaluation.working_on(node):
            if why := self._outdated(node, whole):
                return replace(
                    verdict, status="outdated", checked=0, notes=[f"{why}: run it first"]
                )
            if isinstance(step, FunctionStep):
                verdict = replace(verdict, packages=made_with(step.resolved)["packages"])
                return self._function(step, parts, verdict)
            if isinstance(step, OperatorStep):
                return self._operator(step, parts, verdict)
        return verdict

    def _outdated(self, node: Node, whole: Snapshot) -> str | None:
        """Why today's code and sources cannot be expected to give the published rows."""
        resolved, parts = self._evaluation.resolved[node], self._lineage.parts(whole)
        if any(part.pipeline_hash != resolved.pipeline_hash for part in parts):
            return "its code or columns, or those upstream, changed"
        check = FileCheck(bases_of(node) if isinstance(node, FunctionNode) else ())
        if not all(check.vouches_for(self._run, part) for part in parts):
            return "its files changed"
        if not node.inputs:
            now = self._evaluation.settle(node).snapshot
            assert now
            found = changes(self._run.frame(whole), self._run.frame(now))
            # Partitions that were never run are not part of what was published.
            differs = any(whole.kind != "parts" or change.kind != "added" for change in found)
            return "its rows changed" if differs else None
        parents = filter(None, (published(self._run, parent) for parent in node.inputs))
        current = {part.id for parent in parents for part in self._lineage.parts(parent)}
        inputs = (self._run.replay.snapshot(each) for part in parts for each in part.inputs)
        used = {part.id for each in inputs for part in self._lineage.parts(each)}
        return None if used <= current else "an input has been published again"

    def _operator(
        self, step: OperatorStep, parts: list[Snapshot], verdict: NodeVerdict
    ) -> NodeVerdict:
        if step.resolved.node.cache_mode is CacheMode.REPLAY:
            return replace(verdict, status="unverified", checked=0, notes=["it replays a log"])
        stored = concat([self._run.frame(part) for part in parts])
        fresh = concat([step.apply(self._inputs(part))[0] for part in parts])
        differing = [
            stored.take(c.before) if c.before is not None else fresh.take(c.after)  # type: ignore[arg-type]
            for c in changes(stored, fresh)
        ]
        return _judged(verdict, pl.concat(map(tag_text, differing)).unique() if differing else [])

    def _function(
        self, step: FunctionStep, parts: list[Snapshot], verdict: NodeVerdict
    ) -> NodeVerdict:
        node = step.resolved.node
        measure = self._measures.get(node.label) or self._measures.get(node.function.name)
        if not node.function.deterministic and measure is None:
            why = "it is not deterministic, and equivalence= has no measure for it"
            return replace(verdict, status="unverified", checked=0, notes=[why])
        owns = [self._run.replay.own(part).frame for part in parts]
        inputs = (self._inputs(part)[0] for part in parts)
        frame = concat([f.take(f.positions_of(own)) for f, own in zip(inputs, owns, strict=True)])
        rows = positions(len(frame))
        if self._sample is not None and self._sample < len(frame):
            rows = pl.Series(
                self._chance.sample(range(len(frame)), self._sample), dtype=INDEX
            ).sort()
        frame, stored = frame.take(rows), concat(owns).take(rows).revived(self._run.types)
        fresh, answered = self._recomputed(step, frame)
        failed, stored = tag_text(stored.filter(~answered)), stored.filter(answered)
        if node.function.deterministic or measure is None:
            agree = stored.row_digests() == fresh.row_digests()
        else:
            pairs = map(measure, _results(stored), _results(fresh))
            agree = pl.Series([bool(each) for each in pairs], dtype=pl.Boolean)
        differing = pl.concat([failed + " (it fails now)", tag_text(stored.filter(~agree))])
        return _judged(replace(verdict, checked=len(rows)), differing)

    def _recomputed(self, step: FunctionStep, frame: Frame) -> tuple[Frame, pl.Series]:
        """Call as a run would, but one that has no store: it finds nothing and keeps nothing."""
        apart = Run(None, None, replace(self._run.options, dry=False), set())
        node = replace(step.resolved.node, place=None, memory={})
        step = FunctionStep(apart, replace(step.resolved, node=node))
        arguments = step.submit(frame)
        if step.calls:
            step.calls.finish()
        own, answered = step.answers(frame, arguments.keys, arguments.rejected)
        return own.frame, answered

    def _inputs(self, snapshot: Snapshot) -> list[Frame]:
        return [self._run.frame(self._run.replay.snapshot(each)) for each in snapshot.inputs]


def _results(frame: Frame) -> list[Any]:
    columns = [column.to_python() for column in frame.data.values()]
    rows = (dict(zip(frame.data, row, strict=True)) for row in zip(*columns, strict=True))
    return columns[0] if len(columns) == 1 else list(rows)


def _judged(verdict: NodeVerdict, differing: pl.Series | list[str]) -> NodeVerdict:
    if not len(differing):
        return verdict
    notes = [f"another result for {tags}" for tags in differing[:_EXAMPLES]]
    return replace(verdict, status="mismatch", mismatches=len(differing), notes=notes)
