"""The nodes of a pipeline's graph, as values."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum
from operator import attrgetter
from typing import Any, ClassVar, NoReturn, TypeVar

import polars as pl

from orca_core.errors import (
    FingerprintError,
    InputValidationError,
    SourceError,
    UnsupportedTypeError,
)
from orca_core.functions.binding import bind
from orca_core.functions.config import NodeConfig
from orca_core.functions.fingerprint import fingerprint
from orca_core.functions.function import PythonDataFunction
from orca_core.hashing.values import hex_of
from orca_core.model.frame import Column, Frame, check_names
from orca_core.model.locations import Place
from orca_core.model.protocols import Reader
from orca_core.model.records import source_frame
from orca_core.operators.kernel import Kept, Kernel

Vertex = TypeVar("Vertex")


class CacheMode(Enum):
    """What an operator does with its log: nothing, add its rows to it, or yield it."""

    OFF = "off"
    LOG = "log"
    REPLAY = "replay"

    @classmethod
    def _missing_(cls, value: object) -> NoReturn:
        raise InputValidationError(f"cache_mode is {value!r}. Give 'off', 'log' or 'replay'.")


@dataclass(frozen=True, eq=False, kw_only=True)
class Node:
    """One step. A node that belongs to no pipeline is evaluated, but never published."""

    kind: ClassVar[str]
    label: str = ""
    pipeline: str | None = None
    inputs: tuple["Node", ...] = field(default=(), repr=False)

    def default_label(self) -> str:
        """The label that it gets if none is given."""
        raise NotImplementedError

    def names_needed(self, downstream: set[str]) -> set[str]:
        """The columns that it is known to want of its inputs, given those wanted of it."""
        return set()

    def names_given(self) -> set[str]:
        """The columns that it is known to have, before any source is read."""
        return set()

    def stable_id(self) -> str | None:
        """A source's id, unless that is a content hash."""
        return None

    def predict(self, inputs: Sequence[Frame]) -> Frame | None:
        """The layout, given those of the inputs; None if that takes reading."""
        raise NotImplementedError

    def code_version(self) -> str:
        """A hash of this node's own code and parameters. It reads no rows."""
        raise NotImplementedError

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Put this node's label in the message of a user's mistake."""
        try:
            yield
        except (InputValidationError, SourceError, UnsupportedTypeError, FingerprintError) as error:
            if not str(error).startswith("Node "):
                error.args = (f"Node {self.label or self.default_label()!r}: {error}",)
            raise


@dataclass(frozen=True, eq=False, kw_only=True)
class SourceNode(Node):
    """Rows from outside."""

    kind = "source"
    reader: Reader
    cumulative: bool = False

    def default_label(self) -> str:
        return self.stable_id() or "source"

    def stable_id(self) -> str | None:
        frame = self.reader.frame
        return self.reader.source_id if frame is None else frame.records[0].scope or None

    def names_given(self) -> set[str]:
        return set() if self.reader.frame is None else set(self.reader.frame.columns)

    def predict(self, inputs: Sequence[Frame]) -> Frame | None:
        return None if self.reader.frame is None else self.reader.frame.layout()

    def code_version(self) -> str:
        return hex_of(self.reader.settings(), self.cumulative)


@dataclass(frozen=True, eq=False, kw_only=True)
class DerivedNode(Node):
    """A node's published rows, as a source. The origin is an input only if it runs alongside."""

    kind = "derived"
    source_id: str
    origin: tuple[str | None, str]
    """The origin's pipeline and label."""
    place: Place | None = None
    """The origin's store, if that may be another."""

    def default_label(self) -> str:
        return self.source_id

    def stable_id(self) -> str:
        return self.source_id

    def predict(self, inputs: Sequence[Frame]) -> Frame | None:
        return as_source(inputs[0], self.source_id) if inputs else None

    def code_version(self) -> str:
        return hex_of(self.source_id, self.origin)


@dataclass(frozen=True, eq=False, kw_only=True)
class OperatorNode(Node):
    """An operator on its inputs."""

    kind = "operator"
    kernel: Kernel
    cache_mode: CacheMode = CacheMode.OFF
    predicted: list[tuple[Sequence[Frame], Frame]] = field(default_factory=list, repr=False)
    """The last layouts in and out. To predict is to apply, which takes a millisecond."""

    def default_label(self) -> str:
        name = self.kernel.kind
        return "".join(f"_{c}" if c.isupper() else c for c in name).lstrip("_").lower()

    def names_needed(self, downstream: set[str]) -> set[str]:
        return downstream - self.names_given() | set(self.kernel.names_used())

    def names_given(self) -> set[str]:
        return set(self.kernel.names_given())

    def predict(self, inputs: Sequence[Frame]) -> Frame:
        if self.kernel.kept is Kept.ROWS:  # a user's operator, whose code may have changed
            return self.kernel.predict(*inputs)
        for before, layout in self.predicted[:]:
            if list(map(_shape, before)) == list(map(_shape, inputs)):
                return layout
        layout = self.kernel.predict(*inputs)
        self.predicted[:] = [(inputs, layout)]
        return layout

    def code_version(self) -> str:
        return hex_of(self.kernel.identity(), self.cache_mode.value)


def _shape(layout: Frame) -> object:
    """All of a layout. Types go by identity, since equal ones may stand for different classes."""
    columns = [(n, id(c.type), c.load, c.cells is None) for n, c in layout.columns.items()]
    records = [(r.path, r.source_id, r.scope, r.fields) for r in layout.records]
    return list(layout.tags), columns, records, [series.dtype for series in layout.series()]


@dataclass(frozen=True, eq=False, kw_only=True)
class FunctionNode(Node):
    """A function on each row of its input."""

    kind = "function"
    function: PythonDataFunction
    params: Mapping[str, Any] = field(default_factory=dict, repr=False)
    config: NodeConfig = field(default_factory=NodeConfig)
    keeps_input: bool = False
    """Whether the input's data columns stay, as in `AddResult`."""
    place: Place | None = None
    """The store for its results, if it has one of its own."""
    memory: dict[str, Any] = field(default_factory=dict, repr=False)
    """Holds its results when there is no store."""

    def default_label(self) -> str:
        return self.function.name

    def names_needed(self, downstream: set[str]) -> set[str]:
        passed_on = downstream - self.names_given() if self.keeps_input else set()
        return passed_on | (self.function.parameters.keys() - self.params.keys())

    def names_given(self) -> set[str]:
        return set(self.function.outputs.types)

    def predict(self, inputs: Sequence[Frame]) -> Frame:
        (layout,) = inputs
        bind(self.function, layout, self.params)
        kept = layout.data if self.keeps_input else {}
        types = self.function.outputs.types
        check_names([*layout.tags, *kept, *types])
        made = {n: Column(type_, pl.Series(dtype=type_.storage)) for n, type_ in types.items()}
        return replace(layout, data={**kept, **made})

    def code_version(self) -> str:
        return hex_of(self.function.identify().hash, self.params_digest(), self.keeps_input)

    def params_digest(self) -> str:
        """A hash of the constants as they were given."""
        params = dict(sorted(self.params.items()))
        return fingerprint(params, ignore=self.function.ignore).digest if params else ""


def as_source(frame: Frame, source_id: str) -> Frame:
    """The same rows, with records of their own."""
    return source_frame(frame.columns, list(frame.tags), source_id)


def upstream_first(
    targets: Iterable[Vertex], parents: Callable[[Vertex], Sequence[Vertex]] = attrgetter("inputs")
) -> list[Vertex]:
    """`targets` and all that they rest on, each after its parents."""
    order: dict[Vertex, None] = {}
    stack = [(target, False) for target in reversed(list(targets))]
    while stack:
        vertex, expanded = stack.pop()
        if expanded:
            order[vertex] = None
        elif vertex not in order:
            stack.append((vertex, True))
            stack.extend((parent, False) for parent in reversed(parents(vertex)))
    return list(order)


def partitioned_by(tag: str, nodes: Iterable[Node]) -> set[Node]:
    """The nodes whose rows for one value of `tag` need only the input rows with that value."""
    found: set[Node] = set()
    for node in upstream_first(nodes):
        inputs = [parent in found for parent in node.inputs]
        if isinstance(node, SourceNode):
            local = tag in node.reader.tag_columns and not node.cumulative
        elif isinstance(node, OperatorNode):
            plain = node.cache_mode is CacheMode.OFF
            local = any(inputs) and plain and node.kernel.is_local(tag, inputs)
        else:
            local = isinstance(node, FunctionNode) and any(inputs)
        if local:
            found.add(node)
    return found
