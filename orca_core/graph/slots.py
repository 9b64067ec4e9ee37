"""The graph while it is being declared, and how it becomes immutable nodes."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from orca_core.graph.nodes import DerivedNode, Node, SourceNode, upstream_first
from orca_core.model.frame import Frame

if TYPE_CHECKING:
    from orca_core.graph.tracker import GraphTracker


@dataclass(eq=False)
class Slot:
    """A place in a graph. Declaring its label again refills it, which rewires its dependents."""

    node: Node
    """What it holds now, without inputs."""
    inputs: tuple["Slot", ...] = ()
    origin: "Slot | None" = None
    """For a derived source, the slot that it reads."""
    producer: Any = field(default=None, repr=False)
    """The pod whose call this is."""
    tracker: "GraphTracker | None" = field(default=None, repr=False)
    layout: Frame | None = field(default=None, repr=False)
    """Known from declaration on if all sources upstream are in memory."""
    labelled: bool = False
    """Whether the user chose its label."""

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

    order = upstream_first(slots, parents)
    expected = _expected_names(order)
    nodes: dict[Slot, Node] = {}
    for slot in order:
        node = replace(slot.node, inputs=tuple(nodes[parent] for parent in parents(slot)))
        if isinstance(node, SourceNode):
            node = replace(node, reader=node.reader.expecting(expected[slot]))
        elif isinstance(node, DerivedNode) and slot.origin and slot.origin.tracker:
            node = replace(node, origin=(slot.origin.node.pipeline, slot.origin.node.label))
        nodes[slot] = node
    return nodes


def _expected_names(slots: Collection[Slot]) -> dict[Slot, set[str]]:
    """The column names that pods want of each slot, whose spelling a file's header can take.

    All of a source's pipeline counts, so that its columns do not depend on which nodes are run.
    """
    expected: dict[Slot, set[str]] = defaultdict(set)
    unread = [s for s in slots if isinstance(s.node, SourceNode) and s.node.reader.frame is None]
    trackers = {source.tracker for source in unread if source.tracker}
    recorded = [slot for tracker in trackers for slot in tracker.slots.values()]
    for slot in reversed(upstream_first([*slots, *recorded]) if unread else []):
        names = slot.node.names_needed(expected[slot])
        supplied = set().union(*(parent.node.names_given() for parent in slot.inputs))
        for parent in slot.inputs:
            expected[parent] |= names - supplied
    return expected
