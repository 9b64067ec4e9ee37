"""Operators as users call and subclass them."""

from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import polars as pl

from orca_core.errors import InputValidationError
from orca_core.functions.fingerprint import fingerprint
from orca_core.graph.nodes import CacheMode, Node, OperatorNode
from orca_core.graph.tracker import TRACKER_MANAGER, Slot
from orca_core.model.frame import Column, Frame
from orca_core.model.records import source_frame
from orca_core.model.schema import Schema
from orca_core.model.tables import columns_of
from orca_core.operators.kernel import Kept, Kernel
from orca_core.operators.recovery import with_records
from orca_core.sources.memory import stream_of
from orca_core.stream import Columns, Stream


class DynamicPodStream(Stream):
    """An operator's output. It follows its inputs: each read sees their current rows."""


def declare(node: Node, streams: Sequence[Stream]) -> Slot:
    """Record a pod's call on `streams`."""
    if odd := [type(stream).__name__ for stream in streams if not isinstance(stream, Stream)]:
        raise InputValidationError(
            f"{node.default_label()} takes streams, and got a {odd[0]}. "
            "Wrap a table in a source, such as orca.DataFrameSource(table, tag_columns=[...])."
        )
    return TRACKER_MANAGER.declare(Slot(node, tuple(stream._slot for stream in streams)))


class StaticOutputPod:
    """An operator: it arranges the values of its inputs, and makes none.

    A subclass implements `static_process`. Its code and attributes are its identity.
    """

    arity: ClassVar[range] = range(1, 2**31)

    def __call__(
        self,
        *streams: Stream,
        label: str | None = None,
        cache_mode: CacheMode | str = CacheMode.OFF,
    ) -> DynamicPodStream:
        """The output, as a lazy stream."""
        if len(streams) not in self.arity:
            wanted = f"{self.arity.start}{' or more' if len(self.arity) > 1 else ''}"
            raise InputValidationError(
                f"{type(self).__name__} takes {wanted} streams, not {len(streams)}."
            )
        own = isinstance(self, Kernel) and type(self).__module__.startswith("orca_core.")
        kernel = self if own and isinstance(self, Kernel) else _UserKernel(self)
        node = OperatorNode(label=label or "", kernel=kernel, cache_mode=CacheMode(cache_mode))
        return DynamicPodStream(declare(node, streams))

    process = __call__

    def static_process(self, *streams: Stream) -> Any:
        """The whole output for whole inputs: a stream, or a table whose tags keep their names."""
        if not isinstance(self, Kernel):
            raise NotImplementedError(f"{type(self).__name__} must implement static_process.")
        return stream_of(self.apply(*(stream._frame() for stream in streams)))

    def argument_symmetry(self, streams: Sequence[Any]) -> Collection[Any]:
        """The inputs, in frozensets where they commute and in tuples where they do not."""
        return (frozenset if isinstance(self, Kernel) and self.commutes else tuple)(streams)

    def output_schema(
        self, *streams: Stream, columns: Columns = None, all_info: bool = False
    ) -> tuple[Schema, Schema]:
        """The tag and data schemas. Override it if `static_process` cannot take empty streams."""
        with TRACKER_MANAGER.no_tracking():
            return self(*streams).output_schema(columns=columns, all_info=all_info)


class UnaryOperator(StaticOutputPod):
    """An operator on exactly one stream."""

    arity = range(1, 2)


class BinaryOperator(StaticOutputPod):
    """An operator on exactly two streams."""

    arity = range(2, 3)


class NonZeroInputOperator(StaticOutputPod):
    """An operator on one stream or more."""


class _UserKernel(Kernel):
    """Runs a user's operator, and finds the provenance of its rows afterwards."""

    kept, merges = Kept.ROWS, True

    def __init__(self, pod: StaticOutputPod) -> None:
        self._pod = pod
        self.kind = type(pod).__name__  # type: ignore[misc]

    def settings(self) -> dict[str, Any]:
        return {"code": fingerprint(self._pod).digest}

    def symmetry(self, arity: int) -> Collection[object]:
        return self._pod.argument_symmetry(tuple(range(arity)))

    def reads(self, *inputs: Frame) -> list[tuple[int, str]]:
        return [(at, name) for at, frame in enumerate(inputs) for name in frame.columns]

    def predict(self, *layouts: Frame) -> Frame:
        if type(self._pod).output_schema is StaticOutputPod.output_schema:
            return self._output(layouts).layout()
        with TRACKER_MANAGER.no_tracking():
            tags, data = (Schema(s) for s in self._pod.output_schema(*map(stream_of, layouts)))
        columns = {n: Column(t, pl.Series(dtype=t.storage)) for n, t in (tags | data).types.items()}
        return with_records(source_frame(columns, list(tags), ""), layouts)

    def apply(self, *inputs: Frame) -> Frame:
        output, layout = self._output(inputs), self.predict(*(frame.layout() for frame in inputs))
        if (set(output.tags), output.header()) != (set(layout.tags), layout.header()):
            raise InputValidationError(
                f"{self.kind} gave the columns {output.schemas()}, but {layout.schemas()} were "
                "expected. Its columns must not depend on the rows; override output_schema."
            )
        return output

    def _output(self, inputs: Sequence[Frame]) -> Frame:
        with TRACKER_MANAGER.no_tracking():
            result = self._pod.static_process(*map(stream_of, inputs))
        if isinstance(result, Stream):
            frame = result._frame().map_columns(lambda _, column: column.loaded())
            columns, tags = frame.columns, list(frame.tags)
        else:
            columns = columns_of(result)
            tags = [name for name in columns if any(name in frame.tags for frame in inputs)]
        return with_records(source_frame(columns, tags, ""), inputs)
