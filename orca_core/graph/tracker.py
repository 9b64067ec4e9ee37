"""Recording pod calls as a graph."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, Token
from dataclasses import dataclass, field, replace
from itertools import count
from types import TracebackType
from typing import TYPE_CHECKING, Self

from orca_core.errors import InputValidationError, NotFoundError, choices
from orca_core.graph.nodes import FunctionNode, Node, SourceNode, upstream_first
from orca_core.model.frame import Frame

if TYPE_CHECKING:
    import networkx as nx


@dataclass(eq=False)
class Slot:
    """A place in a graph. Declaring its label again refills it, which rewires its dependents."""

    node: Node
    """What it holds now, without inputs."""
    inputs: tuple["Slot", ...] = ()
    origin: "Slot | None" = None
    """For a derived source, the slot that it reads."""
    tracker: "GraphTracker | None" = field(default=None, repr=False)
    layout: Frame | None = field(default=None, repr=False)
    """Known from declaration on if all sources upstream are in memory."""
    labelled: bool = False
    expected: set[str] = field(default_factory=set)
    """For a source, the column names that pods downstream use."""

    def parents(self) -> tuple["Slot", ...]:
        """The inputs, or the origin."""
        return (self.origin,) if self.origin else self.inputs


def freeze(
    slots: Iterable[Slot], runner: "GraphTracker | None", *, origins: bool = False
) -> dict[Slot, Node]:
    """The immutable nodes for `slots` and all that is upstream, each after its inputs.

    A derived source has its origin as an input only if `runner` would run that too, or if
    `origins` asks for them all.
    """

    def parents(slot: Slot) -> tuple[Slot, ...]:
        apart = slot.origin and slot.origin.tracker not in (runner, None)
        return () if apart and not origins else slot.parents()

    nodes: dict[Slot, Node] = {}
    for slot in upstream_first(slots, parents):
        nodes[slot] = replace(slot.node, inputs=tuple(nodes[parent] for parent in parents(slot)))
        if isinstance(node := nodes[slot], SourceNode):
            nodes[slot] = replace(node, reader=node.reader.expecting(slot.expected))
    return nodes


class BasicTrackerManager:
    """Knows which trackers are recording in this thread or task."""

    def __init__(self) -> None:
        self._active: ContextVar[tuple[GraphTracker, ...]] = ContextVar("trackers", default=())

    def get_active_trackers(self) -> tuple["GraphTracker", ...]:
        """The trackers whose `with` blocks are open, outermost first."""
        return self._active.get()

    @contextmanager
    def no_tracking(self) -> Iterator[None]:
        """Record nothing within this block."""
        token = self._active.set(())
        try:
            yield
        finally:
            self._active.reset(token)

    def declare(self, slot: Slot) -> Slot:
        """Check a new slot as far as is possible without reading, and have it recorded."""
        layouts = [parent.layout for parent in slot.parents() if parent.layout is not None]
        if len(layouts) == len(slot.parents()):
            with slot.node.blamed():
                slot.layout = slot.node.predict(layouts)
        if names := slot.node.names_used():
            for each in upstream_first(slot.inputs):
                each.expected |= names if isinstance(each.node, SourceNode) else set()
        recorded = [tracker.record(slot) for tracker in self._active.get()]
        return recorded[-1] if recorded else slot


TRACKER_MANAGER = BasicTrackerManager()


class GraphTracker:
    """Records the sources and pod calls that are made inside its `with` blocks."""

    name: str | None = None

    def __init__(self) -> None:
        self.slots: dict[str, Slot] = {}
        self._declared: set[Slot] = set()
        self._adopted: dict[Slot, Slot] = {}
        self._tokens: list[Token[tuple[GraphTracker, ...]]] = []

    def __enter__(self) -> Self:
        if not self._tokens:
            self._declared = set()
        active = TRACKER_MANAGER._active
        self._tokens.append(active.set((*(t for t in active.get() if t is not self), self)))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        TRACKER_MANAGER._active.reset(self._tokens.pop())

    def slot(self, label: str) -> Slot:
        """The slot under `label`."""
        if label not in self.slots:
            raise NotFoundError(f"No node is labelled {label!r}. {choices(label, self.slots)}")
        return self.slots[label]

    def record(self, slot: Slot) -> Slot:
        """Take `slot` in, with whatever it rests on that belongs to no tracker."""

        def unowned(each: Slot) -> list[Slot]:
            return [p for p in each.parents() if p.tracker is None and p not in self._adopted]

        for each in upstream_first([slot], unowned):
            inputs = tuple(self._adopted.get(parent, parent) for parent in each.inputs)
            origin = each.origin and self._adopted.get(each.origin, each.origin)
            self._adopted[each] = self._place(
                replace(each, inputs=inputs, origin=origin, expected=set(each.expected))
            )
        return self._adopted[slot]

    def compile(self) -> "nx.DiGraph":
        """The recorded nodes and all that they rest on, as a directed acyclic graph."""
        import networkx as nx

        graph = nx.DiGraph()
        for node in freeze(self.slots.values(), self).values():
            graph.add_node(self.name_of(node), node=node)
            graph.add_edges_from((self.name_of(p), self.name_of(node)) for p in node.inputs)
        return graph

    def name_of(self, node: Node) -> str:
        """A node's label, after its pipeline's name if that is another."""
        return node.label if node.pipeline == self.name else f"{node.pipeline}/{node.label}"

    def _place(self, new: Slot) -> Slot:
        old = self._declared_before(new)
        if old is None:
            slot, label = new, new.node.label or self._free_label(new.node.default_label())
        elif old in self._declared:
            if not _same_source(old.node, new.node):
                raise InputValidationError(
                    f"Two different nodes are named {new.node.stable_id() or new.node.label!r}. "
                    "Give one of them another label= or source_id=."
                )
            return old
        else:
            slot, label = old, new.node.label or old.node.label
            self._vacate(old, new)
        slot.node = replace(new.node, label=label, pipeline=self.name)
        slot.inputs, slot.origin, slot.layout = new.inputs, new.origin, new.layout
        slot.tracker, slot.labelled = self, bool(new.node.label)
        self.slots[label] = slot
        self._declared.add(slot)
        return slot

    def _declared_before(self, new: Slot) -> Slot | None:
        """The slot that `new` declares again, if any."""
        label, source_id = new.node.label, new.node.stable_id()
        by_id = (
            [s for s in self.slots.values() if s.node.stable_id() == source_id] if source_id else []
        )
        if by_id and self.slots.get(label, by_id[0]) is not by_id[0]:
            raise InputValidationError(f"Another node has the label {label!r}. Choose a new one.")
        if label or source_id:
            return by_id[0] if by_id else self.slots.get(label)
        # With no name to go by, it must be the same call on the same inputs, in a block run again.
        rerun = any(parent in self._declared for parent in new.inputs)
        for old in self.slots.values():
            candidate = old not in self._declared and not old.labelled and old.inputs == new.inputs
            if candidate and _same_call(old.node, new.node, rerun):
                return old
        return None

    def _free_label(self, name: str) -> str:
        labels = (name if number == 1 else f"{name}_{number}" for number in count(1))
        return next(label for label in labels if label not in self.slots)

    def _vacate(self, old: Slot, new: Slot) -> None:
        if old in upstream_first(new.parents(), Slot.parents):
            raise InputValidationError(
                f"Node {old.node.label!r} would rest on itself. Give the new node another label."
            )
        stale = {old}
        for slot in upstream_first(self.slots.values(), Slot.parents):
            if stale.intersection(slot.parents()):
                slot.layout = None
                stale.add(slot)
        if new.node.label not in ("", old.node.label):
            del self.slots[old.node.label]


def _same_source(old: Node, new: Node) -> bool:
    """Whether one source is declared twice."""
    if not new.stable_id() or old.code_version() != new.code_version():
        return False
    if isinstance(old, SourceNode) and isinstance(new, SourceNode) and new.reader.frame is not None:
        return old.reader.pin().version() == new.reader.pin().version()
    return True


def _same_call(old: Node, new: Node, rerun: bool) -> bool:
    """Whether `new` is `old` again. In a block that is run again whole, settings may differ."""
    if type(old) is not type(new) or old.default_label() != new.default_label():
        return False
    if isinstance(old, FunctionNode) and isinstance(new, FunctionNode):
        same = rerun or old.params_digest() == new.params_digest()
        return same and old.keeps_input == new.keeps_input
    if isinstance(old, SourceNode):
        before, after = old.predict(()), new.predict(())
        return before is not None and after is not None and before.schemas() == after.schemas()
    return rerun or old.code_version() == new.code_version()
