"""`Stream`: the handle on a node, and everything that can be read from one."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl
import pyarrow as pa

from orca_core.audit.identity import content_hashes
from orca_core.engine.channels import ReadableChannel, WritableChannel
from orca_core.engine.evaluation import Evaluation
from orca_core.engine.ports import Item, execute_node
from orca_core.engine.report import RunReport
from orca_core.engine.run import RunOptions
from orca_core.engine.runner import PersistentTracker, complete, home_of, prepare
from orca_core.errors import InputValidationError, RowsFailedError
from orca_core.graph.nodes import FunctionNode, Node, upstream_first
from orca_core.graph.resolved import Resolved
from orca_core.graph.slots import Slot, freeze
from orca_core.hashing.content_hash import ContentHash
from orca_core.hashing.values import VALUE_METHOD
from orca_core.model import views
from orca_core.model.context import DataContextMixin
from orca_core.model.datagrams import Data, Tag
from orca_core.model.display import html_table, text_table
from orca_core.model.frame import Frame
from orca_core.model.schema import ColumnConfig, Schema
from orca_core.pods.shortcuts import Shortcuts
from orca_core.store.catalog import Address
from orca_core.store.export import export
from orca_core.store.history import history_of
from orca_core.store.replay import source_info
from orca_core.store.store import error_table

if TYPE_CHECKING:
    from orca_core.sources.derived import DerivedSource

Columns = ColumnConfig | Mapping[str, bool] | None


class Stream(Shortcuts, DataContextMixin):
    """Rows of tags and data, in canonical order. Reading them brings them up to date first."""

    def __init__(self, slot: Slot) -> None:
        self._slot = slot

    @property
    def label(self) -> str:
        """The node's name in its pipeline."""
        return self._slot.node.label or self._slot.node.default_label()

    @property
    def node(self) -> Node:
        """The immutable node, with its inputs."""
        return freeze([self._slot], self._slot.tracker)[self._slot]

    @property
    def upstreams(self) -> tuple["Stream", ...]:
        """The streams that this one is made of."""
        return tuple(map(Stream, self._slot.inputs))

    @property
    def producer(self) -> Any:
        """The pod or operator that makes this stream; None for a source."""
        return self._slot.producer

    def to_polars(self, *, columns: Columns = None, all_info: bool = False) -> pl.DataFrame:
        """The rows as a Polars frame. `columns` adds provenance; `all_info` adds all of it."""
        config = ColumnConfig.of(columns, all_info)
        return views.to_polars(self._shown(config), config)

    def as_table(self, *, columns: Columns = None, all_info: bool = False) -> pa.Table:
        """The rows as an Arrow table, in their exact types."""
        config = ColumnConfig.of(columns, all_info)
        return views.to_arrow(self._shown(config), config)

    def column(self, name: str) -> list[Any]:
        """One tag or data column as plain Python values."""
        return self._shown(views.PLAIN).column(name).to_python()

    def iter_data(self) -> Iterator[tuple[Tag, Data]]:
        """The rows as datagrams.

        Outside a pipeline, a chain of functions on data in memory is called for 1, 4, 16, ... rows
        as they are asked for. Anything else is evaluated whole before the first row.
        """
        limit, given = 1 if self._is_incremental() else None, 0
        while True:
            evaluation, node = self._evaluated(limit)
            rest = cache(partial(_rows, evaluation, node, given))
            yield from views.iter_pairs(rest(traced=False), partial(rest, traced=True))
            if limit is None or evaluation.settled[node].complete:
                return
            limit, given = limit * 4, given + len(rest(traced=False))

    __iter__ = iter_data

    def output_schema(
        self, *, columns: Columns = None, all_info: bool = False
    ) -> tuple[Schema, Schema]:
        """The tag and the data schema. It calls no function."""
        config = ColumnConfig.of(columns, all_info)
        if config.source:
            evaluation, node = self._prepared(RunOptions(dry=True), origins=True)
            return views.schemas(evaluation.resolve(peek=True).traced_layout(node), config)
        return views.schemas(self._resolved().layout, config)

    def keys(
        self, *, columns: Columns = None, all_info: bool = False
    ) -> tuple[tuple[str, ...], ...]:
        """The tag and the data column names."""
        return tuple(map(tuple, self.output_schema(columns=columns, all_info=all_info)))

    def pipeline_hash(self) -> ContentHash:
        """The hash of the schemas, code and topology behind this stream, without the data."""
        return ContentHash(VALUE_METHOD, bytes.fromhex(self._resolved().pipeline_hash))

    def content_hash(self) -> ContentHash:
        """The hash of the code and the sources' rows behind this stream. It calls no function."""
        evaluation, node = self._prepared(RunOptions(dry=True))
        return ContentHash(VALUE_METHOD, bytes.fromhex(content_hashes(evaluation)[node]))

    def identity_structure(self) -> tuple[Any, ...]:
        """What `content_hash` covers: the producer and its inputs' hashes, or a source's rows."""
        if self.producer is None:
            return (self.content_hash(),)
        inputs = [stream.content_hash() for stream in self.upstreams]
        return self.producer, self.producer.argument_symmetry(inputs)

    def run(self) -> RunReport:
        """Bring this node, and all that it rests on, up to date."""
        return self._evaluated()[0].report()

    def errors(self) -> pl.DataFrame:
        """The tags, error and traceback of each row that failed when the node last ran."""
        if isinstance(home := self._slot.tracker, PersistentTracker):
            return home.store.errors(home.name, self.label)
        evaluation, node = self._prepared(RunOptions())
        with suppress(RowsFailedError):  # the failed rows are what was asked for
            complete(evaluation)
        failed = evaluation.settled[node].report.errors
        return error_table(evaluation.run.replay.frame(failed) if failed else None)

    def history(self) -> pl.DataFrame:
        """Every row that this node's table has held, of any run or source, with system tags."""
        if not isinstance(home := self._slot.tracker, PersistentTracker):
            raise InputValidationError(f"{self.label!r} is in no pipeline, so it has no history.")
        replay = home.store.replay()
        with self._slot.node.blamed():
            return history_of(
                home.store.catalog.require(Address(home.name, self.label), replay), replay
            )

    def export(self, pattern: str | Path, column: str | None = None) -> list[Path]:
        """Copy each row's file, bytes or text to a path such as "figs/{subject}.png"."""
        return export(self._frame(), str(pattern), column)

    def as_source(
        self, source_id: str | None = None, *, label: str | None = None
    ) -> "DerivedSource":
        """This node's published rows as a source, detached from what made them."""
        from orca_core.sources.derived import DerivedSource

        return DerivedSource(self, source_id=source_id, label=label)

    async def async_execute(
        self, inputs: Sequence[ReadableChannel[Item]], output: WritableChannel[Any]
    ) -> None:
        """Turn the items of one channel per input into items on `output`, then close that.

        An item is a chunk, which iterates as `(Tag, Data)` pairs, or one pair. Pairs in, pairs out.
        """
        await execute_node(*self._prepared(RunOptions()), inputs, output)

    def __repr__(self) -> str:
        return text_table(*self._summary())

    def _repr_html_(self) -> str:
        return html_table(*self._summary())

    def _summary(self) -> tuple[str, list[str], list[list[object]], list[str]]:
        node, layout = self._slot.node, self._slot.layout
        within = f" in {node.pipeline!r}" if node.pipeline else ""
        rows: list[list[object]] = [
            [name, "tag" if name in layout.tags else "data", str(column.type)]
            for layout in ([] if layout is None else [layout])
            for name, column in layout.columns.items()
        ]
        notes = [] if rows else ["output_schema() finds its columns, and to_polars() its rows."]
        return (
            f"{type(self).__name__} {self.label!r}{within}",
            ["column", "role", "type"],
            rows,
            notes,
        )

    def _prepared(self, options: RunOptions, *, origins: bool = False) -> tuple[Evaluation, Node]:
        if homes := home_of([self._slot]):
            options = replace(options, config=homes[0].config)
        evaluation, (node,) = prepare([self._slot], options, origins=origins)
        return evaluation, node

    def _resolved(self) -> Resolved:
        evaluation, node = self._prepared(RunOptions(dry=True), origins=True)
        return evaluation.resolve(peek=True).resolved[node]

    def _evaluated(self, limit: int | None = None) -> tuple[Evaluation, Node]:
        evaluation, node = self._prepared(RunOptions(limit=limit))
        complete(evaluation)
        return evaluation, node

    def _frame(self, *, traced: bool = False) -> Frame:
        return _rows(*self._evaluated(), traced=traced)

    def _shown(self, config: ColumnConfig) -> Frame:
        """The rows, whose records are read only if `config` shows something of them."""
        if config.source or config.system_tags or config.meta:
            return self._frame(traced=config.source)
        evaluation, node = self._evaluated()
        snapshot, run = evaluation.settled[node].snapshot, evaluation.run
        assert snapshot
        return run.replay.values(snapshot).revived(run.types)

    def _is_incremental(self) -> bool:
        """Whether this is a chain of plain functions on data in memory, outside any pipeline."""
        slot = self._slot
        while isinstance(slot.node, FunctionNode) and _is_plain(slot.node):
            (slot,) = slot.inputs
        calls = any(isinstance(s.node, FunctionNode) for s in upstream_first([slot], Slot.parents))
        return self._slot.layout is not None and not calls and not home_of([self._slot])


def _is_plain(node: FunctionNode) -> bool:
    function, config = node.function, node.config
    concurrent = (
        function.executor or function.is_async or function.batch_size or config.max_concurrency
    )
    return not (concurrent or config.max_calls is not None or config.on_error == "skip")


def _rows(evaluation: Evaluation, node: Node, start: int = 0, *, traced: bool) -> Frame:
    snapshot, run = evaluation.settled[node].snapshot, evaluation.run
    assert snapshot
    frame = run.replay.frame(snapshot.id, source_info if traced else None).revived(run.types)
    return frame.slice(start) if start else frame
