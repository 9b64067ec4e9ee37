"""What all root sources share."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict

from orca_core.audit.arguments import check
from orca_core.errors import InputValidationError, choices
from orca_core.functions.config import require_count
from orca_core.graph.nodes import SourceNode
from orca_core.graph.slots import Slot
from orca_core.graph.tracker import TRACKER_MANAGER
from orca_core.model.frame import Column, Frame
from orca_core.model.locations import Location, Place, normalise
from orca_core.model.protocols import Pinned
from orca_core.model.records import source_frame
from orca_core.model.tables import columns_of
from orca_core.model.types import Type, type_of
from orca_core.operators.kernel import Names, as_names
from orca_core.stream import Stream


class SourceOptions(TypedDict, total=False):
    """The keyword arguments that every table source takes."""

    source_id: str | None
    """The name in provenance tokens, and the default label."""
    label: str | None
    record_id_column: str | None
    """The column that identifies a record, in place of the tags."""
    schema: Mapping[str, Any] | None
    """Types for some columns, as Python annotations, or Arrow or Polars types."""
    columns: Names | None
    """The data columns to read; all by default."""
    mode: Literal["current", "cumulative"]
    """"cumulative" also yields every row that the source has had in earlier runs."""


@dataclass(frozen=True, kw_only=True)
class TableReader(ABC):
    """A declaration of where a table is, and how its columns become tags and data."""

    kind: str
    source_id: str
    tag_columns: tuple[str, ...]
    record_id_column: str | None = None
    schema: Mapping[str, Type] = field(default_factory=dict)
    columns: tuple[str, ...] | None = None
    at: int = 0
    take: int | None = None

    @property
    def frame(self) -> Frame | None:
        return None

    @property
    def types(self) -> Sequence[Type]:
        return list(self.schema.values())

    @property
    def wanted(self) -> tuple[str, ...] | None:
        """Every column to read, or None for all."""
        identifying = [self.record_id_column] if self.record_id_column else []
        return (
            None
            if self.columns is None
            else as_names([*self.tag_columns, *identifying, *self.columns])
        )

    def settings(self) -> object:
        schema = {name: type_.spec for name, type_ in self.schema.items()}
        shape = self.tag_columns, self.record_id_column, schema, self.columns, self.at, self.take
        return self.kind, self.source_id, shape

    def expecting(self, names: Collection[str]) -> "TableReader":
        return self

    @abstractmethod
    def pin(self) -> Pinned:
        """Look up the current version."""

    def frame_of(self, table: Any, *, cut: bool = True) -> Frame:
        """A table as this source's rows. With `cut`, it has not yet been cut to the span."""
        columns: Mapping[str, Column] = columns_of(table, self.schema, self.wanted)
        if cut and (self.at or self.take is not None):
            columns = {
                n: replace(c, values=c.values.slice(self.at, self.take)) for n, c in columns.items()
            }
        return source_frame(
            columns, self.tag_columns, self.source_id or None, self.record_id_column, self.at
        )


def place_of(path: Location, storage_options: Mapping[str, str] | None) -> Place:
    """Where a source is. The options then hold for every file below it."""
    check(path=path, storage_options=storage_options)
    return Place(normalise(path), dict(storage_options or {}))


def reader_fields(
    source: object, tag_columns: Names, default_id: str, options: SourceOptions
) -> dict[str, Any]:
    """The fields of `TableReader`, from a source's arguments."""
    if unknown := options.keys() - SourceOptions.__annotations__.keys():
        own = [name for name in inspect.signature(type(source)).parameters if name != "options"]
        known = choices(min(unknown), [*own, *SourceOptions.__annotations__])
        raise InputValidationError(
            f"{type(source).__name__} has no option {min(unknown)!r}. {known}"
        )
    columns = options.get("columns")
    check(tag_columns=tag_columns, columns=columns, schema=options.get("schema"))
    check(source_id=options.get("source_id"), label=options.get("label"))
    return {
        "kind": type(source).__name__,
        "source_id": options.get("source_id") or default_id,
        "tag_columns": () if tag_columns is None else as_names(tag_columns),
        "record_id_column": options.get("record_id_column"),
        "schema": {name: type_of(given) for name, given in (options.get("schema") or {}).items()},
        "columns": None if columns is None else as_names(columns),
    }


class RootSource(Stream):
    """Rows from outside. Declaring one opens nothing."""

    def __init__(self, reader: TableReader, options: SourceOptions) -> None:
        if (mode := options.get("mode", "current")) not in ("current", "cumulative"):
            raise InputValidationError(f"mode is {mode!r}. Give 'current' or 'cumulative'.")
        node = SourceNode(
            label=options.get("label") or "", reader=reader, cumulative=mode == "cumulative"
        )
        super().__init__(TRACKER_MANAGER.declare(Slot(node)))

    @property
    def source_id(self) -> str:
        """The name in provenance tokens."""
        frame = self._reader.frame
        return self._reader.source_id if frame is None else frame.records[0].source_id

    def version(self) -> str | None:
        """What changes whenever the rows do. It costs a look-up, and reads no rows."""
        return self._reader.pin().version()

    def span(self, at: int, take: int, *, label: str | None = None) -> "RootSource":
        """A source of `take` rows from position `at` on, in the order in which they are stored."""
        require_count("at", at, 0)
        require_count("take", take, 0)
        whole = self._reader
        within = take if whole.take is None else max(min(take, whole.take - at), 0)
        name = f"{self.source_id}[{at}:{at + take}]"
        return RootSource(
            replace(whole, source_id=name, at=whole.at + at, take=within), {"label": label}
        )

    @property
    def _reader(self) -> TableReader:
        node = self._slot.node
        assert isinstance(node, SourceNode) and isinstance(node.reader, TableReader)
        return node.reader
