"""Recording pod calls as a graph."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar, Token
from dataclasses import replace
from itertools import count
from types import TracebackType
from typing import TYPE_CHECKING, Self

from orca_core.errors import InputValidationError, NotFoundError, choices
from orca_core.graph.nodes import FunctionNode, Node, SourceNode, upstream_first
from orca_core.graph.slots import Slot, freeze

if TYPE_CHECKING:
    import networkx as nx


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
        if not isinstance(slot.node.label, str):
            raise InputValidationError(f"A label is text, not {slot.node.label!r}.")
        layouts = [parent.layout for parent in slot.parents() if parent.layout is not None]
        if len(layouts) == len(slot.parents()):
            with slot.node.blamed():
                slot.layout = slot.node.predict(layouts)
        recorded = [tracker.record(slot) for tracker in self._active.get()]
        return recorded[-1] if recorded else slot


TRACKER_MANAGER = BasicTrackerManager()


class GraphTracker:
    """Records the sources and pod calls that are made inside its `with` blocks."""

    name: str | None = None

    def __init__(self) -> None:
        self.slots: dict[str, Slot] = {}
        self._adopted: dict[Slot, Slot] = {}
        """Its own copies of slots that were declared outside any tracker."""
        self._tokens: list[Token[tuple[GraphTracker, ...]]] = []
        self._declared: set[Slot] = set()
        """The slots that the open block has declared."""
        self._fresh: set[Slot] = set()
        """Those of them that are sources, or rest on one that is."""
        self._edits: dict[Slot, Slot] = {}
        """Those of them that look like an edit of an earlier block's slot, with that slot."""

    def __enter__(self) -> Self:
        active = TRACKER_MANAGER._active
        self._tokens.append(active.set((*(t for t in active.get() if t is not self), self)))
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        TRACKER_MANAGER._active.reset(self._tokens.pop())
        if not self._tokens:
            self._supersede()
            self._declared, self._fresh, self._edits = set(), set(), {}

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
            self._adopted[each] = self._place(replace(each, inputs=inputs, origin=origin))
        return self._adopted.pop(slot)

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
            if edited := self._edited_by(new):
                self._edits[new] = edited
        elif old in self._declared:
            if not (new.node.stable_id() and _same_source(old.node, new.node)):
                raise InputValidationError(
                    f"Two different nodes are named {new.node.stable_id() or new.node.label!r}. "
                    "Give one of them another label= or source_id=."
                )
            return old
        else:
            slot, label = old, new.node.label or old.node.label
            self._vacate(old, new)
        slot.labelled = bool(new.node.label)
        slot.node = replace(new.node, label=label, pipeline=self.name)
        slot.inputs, slot.origin, slot.layout = new.inputs, new.origin, new.layout
        slot.producer, slot.tracker = new.producer, self
        self.slots[label] = slot
        self._declared.add(slot)
        if self._is_fresh(slot):
            self._fresh.add(slot)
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
        alike = (old for old in self._lookalikes(new, new.inputs) if _same_call(old.node, new.node))
        return next(alike, None)

    def _edited_by(self, new: Slot) -> Slot | None:
        """In a block that declares its sources again: the unnamed slot that `new` stands in for."""
        if new.node.label or new.node.stable_id() or not self._is_fresh(new):
            return None
        inputs, taken = tuple(self._edits.get(p, p) for p in new.inputs), set(self._edits.values())
        for old in self._lookalikes(new, inputs):
            if old not in taken and (new.inputs or _schemas(old) == _schemas(new)):
                return old
        return None

    def _lookalikes(self, new: Slot, inputs: tuple[Slot, ...]) -> Iterator[Slot]:
        """The unnamed slots of earlier blocks that are of the same kind, on these inputs."""
        for old in self.slots.values():
            if old.inputs == inputs and not old.labelled and old not in self._declared:
                names = [(type(s.node), s.node.default_label()) for s in (old, new)]
                if names[0] == names[1]:
                    yield old

    def _is_fresh(self, slot: Slot) -> bool:
        return not slot.inputs or not self._fresh.isdisjoint(slot.inputs)

    def _supersede(self) -> None:
        """Hand each edited slot's label to its successor, unless something still rests on it.

        An edit is only a guess, so the old slot is not refilled: its streams keep their rows.
        """
        for new, old in reversed(self._edits.items()):
            if old in self._declared or any(old in s.parents() for s in self.slots.values()):
                continue
            self.slots[old.node.label] = self.slots.pop(new.node.label)
            new.node = replace(new.node, label=old.node.label)
            old.node, old.tracker = replace(old.node, label="", pipeline=None), None
            self._adopted = {outer: own for outer, own in self._adopted.items() if own is not old}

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
    if old.code_version() != new.code_version():
        return False
    if isinstance(old, SourceNode) and isinstance(new, SourceNode) and new.reader.frame is not None:
        return old.reader.pin().version() == new.reader.pin().version()
    return True


def _same_call(old: Node, new: Node) -> bool:
    """Whether an unnamed `new` is `old` again, be it with a function that was defined anew."""
    if isinstance(old, SourceNode):
        return _same_source(old, new)
    if isinstance(old, FunctionNode) and isinstance(new, FunctionNode):
        before, after = old.function, new.function
        # Closures and methods share their code, and lambdas their name, with other functions.
        if before is after or (before.code is not after.code and after.name != "lambda"):
            return (old.params_digest(), old.keeps_input) == (new.params_digest(), new.keeps_input)
    return old.code_version() == new.code_version()


def _schemas(slot: Slot) -> object:
    return None if slot.layout is None else slot.layout.schemas()
