"""`Pipeline`: record a graph in `with` blocks, and run it against a store."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from orca_core.audit.adoption import adopt
from orca_core.audit.arguments import check
from orca_core.audit.certificate import Certificate
from orca_core.audit.diff import Diff
from orca_core.audit.impact import Impact
from orca_core.audit.outdated import Outdated, outdated
from orca_core.audit.picture import draw_nodes
from orca_core.audit.plan import Plan, plan
from orca_core.audit.provenance import Provenance, RunRef
from orca_core.audit.published import Published
from orca_core.audit.trace import Trace
from orca_core.audit.verify import Measure, check_measures, verify
from orca_core.engine.evaluation import Evaluation
from orca_core.engine.progress import Listener
from orca_core.engine.report import RunReport
from orca_core.engine.run import RunOptions
from orca_core.engine.runner import PersistentTracker, complete, prepare
from orca_core.errors import InputValidationError, NotFoundError
from orca_core.functions.config import PipelineConfig
from orca_core.graph.nodes import (
    DerivedNode,
    FunctionNode,
    Node,
    SourceNode,
    partitioned_by,
)
from orca_core.graph.slots import freeze
from orca_core.model.display import html_table, text_table
from orca_core.model.locations import Location
from orca_core.model.selection import Partition, Where
from orca_core.pods.base import DynamicPodStream
from orca_core.pods.functions import FunctionPodStream
from orca_core.sources.derived import DerivedSource
from orca_core.sources.registry import SourceRegistry
from orca_core.sources.root import RootSource
from orca_core.store.catalog import new_run_id
from orca_core.store.store import Store, as_store
from orca_core.stream import Stream

Targets = str | Stream | Iterable[str | Stream] | None
_HANDLES: dict[type[Node], type[Stream]] = {
    SourceNode: RootSource,
    DerivedNode: DerivedSource,
    FunctionNode: FunctionPodStream,
}


class Pipeline(PersistentTracker):
    """The sources and pod calls made inside `with pipeline:` blocks, under their labels.

    `store` is a path, a URL or a `Store`. `function_database` keeps the functions' results in
    another store, which many pipelines may share. Nodes are compiled as they are recorded, so
    either value of `auto_compile` gives the same pipeline.
    """

    def __init__(
        self,
        name: str,
        store: Store | Location | None = None,
        *,
        function_database: Store | Location | None = None,
        config: PipelineConfig | None = None,
        auto_compile: bool = True,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise InputValidationError(
                f"A pipeline's name is text that is not empty, not {name!r}."
            )
        check(config=config)
        super().__init__()
        self.name, self.store, self.config = name, as_store(store), config or PipelineConfig()
        self.function_database = None if function_database is None else as_store(function_database)

    def __getitem__(self, label: str) -> Stream:
        slot = self.slot(label)
        handle = object.__new__(_HANDLES.get(type(slot.node), DynamicPodStream))
        Stream.__init__(handle, slot)
        return handle

    def __getattr__(self, label: str) -> Stream:
        if label.startswith("_") or label == "slots":
            raise AttributeError(label)
        try:
            return self[label]
        except NotFoundError as error:
            raise AttributeError(str(error)) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self.slots)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.slots]

    @property
    def nodes(self) -> dict[str, Node]:
        """The immutable nodes by label, each after its inputs."""
        frozen = freeze(self.slots.values(), self)
        return {node.label: node for slot, node in frozen.items() if slot.tracker is self}

    @property
    def sources(self) -> SourceRegistry:
        """The root and derived sources by id."""
        handles = (self[label] for label in self.slots)
        return SourceRegistry(h for h in handles if isinstance(h, RootSource | DerivedSource))

    def run(
        self,
        targets: Targets = None,
        *,
        where: Where | None = None,
        limit: int | None = None,
        workers: int | None = None,
        config: PipelineConfig | None = None,
        progress: bool | Listener = True,
        partition: Partition | None = None,
        upstream: bool | Mapping[str, str] = True,
        store: Store | Location | None = None,
        run_id: str | None = None,
    ) -> RunReport:
        """Bring `targets`, or all nodes, up to date. Raises `RowsFailedError` if rows fail.

        `where` and `limit` make a trial: functions take only the rows with these tags, or the first
        `limit`, and a node that lacks rows is not published. `workers` calls functions that have no
        executor in that many processes. `progress` is False for silence, or a function to call.

        For schedulers: `partition` reads, computes and publishes one partition. With `upstream`
        False, only `targets` run, on what their inputs last published; a mapping does the same, and
        names the snapshots of some inputs. `store` stands in for the pipeline's own. Steps that
        share a `run_id` are recorded as one run.
        """
        check(where=where, config=config)
        options = RunOptions(
            config or self.config,
            workers,
            where,
            limit,
            partition,
            upstream,
            run_id or new_run_id(),
            progress,
        )
        evaluation = self._evaluation(targets, options, store)
        complete(evaluation, always_record=True)
        return evaluation.report()

    def plan(
        self,
        targets: Targets = None,
        *,
        partition: Partition | None = None,
        store: Store | Location | None = None,
    ) -> Plan:
        """What `run` would compute and reuse, and why. It calls no function and writes nothing."""
        return plan(self._evaluation(targets, RunOptions(partition=partition, dry=True), store))

    def trace(
        self,
        label: str | Stream,
        *,
        where: Where | None = None,
        column: str | None = None,
        run: RunRef | None = None,
        store: Store | Location | None = None,
    ) -> Trace:
        """The source cells behind a node's published rows. See `Provenance.trace`."""
        return self._provenance(store).trace(_label_of(label), where=where, column=column, run=run)

    def impact(
        self,
        label: str | Stream,
        *,
        where: Where | None = None,
        column: str | None = None,
        store: Store | Location | None = None,
    ) -> Impact:
        """The published rows that rest on some rows of a node. See `Provenance.impact`."""
        return self._provenance(store).impact(_label_of(label), where=where, column=column)

    def diff(
        self,
        before: RunRef | None = None,
        after: RunRef | None = None,
        *,
        store: Store | Location | None = None,
    ) -> Diff:
        """What changed between two runs, and why. See `Provenance.diff`."""
        return self._provenance(store).diff(before, after)

    def verify(
        self,
        targets: Targets = None,
        *,
        sample: int | None = None,
        equivalence: Mapping[str, Measure] | None = None,
        seed: int | None = None,
        store: Store | Location | None = None,
    ) -> Certificate:
        """Compute the published rows of `targets` and their inputs again, and compare.

        `sample` calls each function on only so many rows, drawn by `seed`. `equivalence` gives a
        measure for functions that are not deterministic, by label or name. Nothing is written.
        """
        check(equivalence=equivalence)
        check_measures(equivalence or {}, self.nodes)
        evaluation = self._evaluation(targets, RunOptions(self.config, dry=True), store)
        return verify(evaluation, sample, equivalence or {}, seed)

    def to_prov(self, run: RunRef | None = None) -> dict[str, Any]:
        """A run, by default the last, as a W3C PROV-JSON document."""
        return self._provenance(None).to_prov(run)

    def to_svg(self) -> str:
        """A picture of the nodes. It reads nothing."""
        return draw_nodes(f"Pipeline {self.name}", self.nodes.values(), self.name_of)

    def published(
        self,
        label: str | Stream,
        *,
        store: Store | Location | None = None,
        partition: Partition | str | None = None,
    ) -> Published:
        """What a node last published, whole or for one partition. It runs nothing."""
        key = partition.key if isinstance(partition, Partition) else partition
        return Published.at(as_store(store or self.store), self.name, _label_of(label), key)

    def outdated(
        self, *, partition: Partition | None = None, store: Store | Location | None = None
    ) -> dict[str, Outdated]:
        """The nodes whose source version, code, files or inputs changed. It reads no rows."""
        return outdated(self._evaluation(None, RunOptions(partition=partition, dry=True), store))

    def partitioned_by(self, tag: str) -> list[str]:
        """The nodes that can be run for one value of `tag` at a time."""
        nodes = self.nodes
        local = partitioned_by(tag, nodes.values())
        return [label for label, node in nodes.items() if node in local]

    def adopt(self, label: str | Stream, *, store: Store | Location | None = None) -> bool:
        """Let the results behind a node's published rows count for its code as it is now.

        Gives False if they already did.
        """
        home = as_store(store or self.store)
        node = self.slot(_label_of(label)).node
        return adopt(node, home, self.function_database or home)

    def __repr__(self) -> str:
        return text_table(*self._summary())

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def _repr_html_(self) -> str:
        return f"<div>{self.to_svg()}{html_table(*self._summary())}</div>"

    def _provenance(self, store: Store | Location | None) -> Provenance:
        return Provenance(self.name, store or self.store)

    def _summary(self) -> tuple[str, list[str], list[list[Any]]]:
        rows = [
            [label, node.kind, ", ".join(map(self.name_of, node.inputs))]
            for label, node in self.nodes.items()
        ]
        return f"Pipeline {self.name!r} at {self.store.url}", ["node", "kind", "inputs"], rows

    def _evaluation(
        self, targets: Targets, options: RunOptions, store: Store | Location | None = None
    ) -> Evaluation:
        check(partition=options.partition)
        if not self.slots:
            raise InputValidationError(
                f"Pipeline {self.name!r} has no nodes. Declare them in a `with pipeline:` block."
            )
        if targets is None:
            targets = (
                self.partitioned_by(options.partition.tag) if options.partition else self.slots
            )
            if options.partition and not targets:
                raise InputValidationError(
                    f"No source of {self.name!r} has the tag {options.partition.tag!r}."
                )
        if isinstance(targets, str | Stream) or not isinstance(targets, Iterable):
            targets = [targets]
        slots = [self.slot(_label_of(each)) for each in targets]
        return prepare(slots, options, self, store=None if store is None else as_store(store))[0]


def _label_of(node: str | Stream) -> str:
    label = node.label if isinstance(node, Stream) else node
    check(label=label)
    return label
