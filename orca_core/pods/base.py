"""What all pods share, and operators as users call and subclass them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from typing import Any, ClassVar

import polars as pl

from orca_core.engine.channels import ReadableChannel, WritableChannel
from orca_core.engine.evaluation import Evaluation
from orca_core.engine.ports import Item, execute_pod
from orca_core.engine.run import RunOptions
from orca_core.errors import InputValidationError
from orca_core.functions.fingerprint import fingerprint
from orca_core.functions.watch import Watch
from orca_core.graph.nodes import CacheMode, Node, OperatorNode
from orca_core.graph.slots import Slot
from orca_core.graph.tracker import TRACKER_MANAGER
from orca_core.hashing.content_hash import ContentHash
from orca_core.hashing.values import hash_value
from orca_core.model.display import counted
from orca_core.model.frame import Column, Frame
from orca_core.model.records import source_frame
from orca_core.model.schema import Schema
from orca_core.model.tables import columns_of
from orca_core.operators.joins import Union
from orca_core.operators.kernel import Kept, Kernel
from orca_core.operators.recovery import restored, with_records
from orca_core.sources.memory import stream_of
from orca_core.stream import Columns, Stream

_HOOKS = {"static_process", "argument_symmetry", "output_schema", "apply"}


class DynamicPodStream(Stream):
    """An operator's output. It follows its inputs: each read sees their current rows."""


class Pod(ABC):
    """What operators and function pods share: called on streams, they give a stream."""

    __call__: Callable[..., Stream]

    def output_schema(
        self, *streams: Stream, columns: Columns = None, all_info: bool = False, **call: Any
    ) -> tuple[Schema, Schema]:
        """The tag and data schemas that a call on `streams` would have. It computes no rows."""
        return self._untracked(streams, call).output_schema(columns=columns, all_info=all_info)

    def argument_symmetry(self, streams: Sequence[Any]) -> Collection[Any]:
        """The inputs, in frozensets where they commute and in tuples where they do not."""
        return (frozenset if isinstance(self, Kernel) and self.commutes else tuple)(streams)

    @abstractmethod
    def identity_structure(self) -> tuple[Any, ...]:
        """What the pod's hashes are made of."""

    def content_hash(self) -> ContentHash:
        """The hash of `identity_structure`. A pod holds no data, so its two hashes agree."""
        return hash_value(self.identity_structure())

    pipeline_hash = content_hash

    async def async_execute(
        self, inputs: Sequence[ReadableChannel[Item]], output: WritableChannel[Any]
    ) -> None:
        """As `Stream.async_execute`. The first item on each channel says what its columns are."""

        def prepare(frames: list[Frame]) -> tuple[Evaluation, Node]:
            return self._untracked(map(stream_of, frames), {})._prepared(RunOptions())

        await execute_pod(prepare, inputs, output, same_columns=isinstance(self, Union))

    def _untracked(self, streams: Iterable[Stream], call: Mapping[str, Any]) -> Stream:
        with TRACKER_MANAGER.no_tracking():
            return self(*streams, **call)

    def _declare(self, node: Node, streams: Sequence[Stream]) -> Slot:
        """Record a call on `streams`."""
        if odd := [type(stream).__name__ for stream in streams if not isinstance(stream, Stream)]:
            raise InputValidationError(
                f"{node.default_label()} takes streams, and got a {odd[0]}. "
                "Wrap a table in a source, such as orca.DataFrameSource(table, tag_columns=[...])."
            )
        inputs = tuple(stream._slot for stream in streams)
        return TRACKER_MANAGER.declare(Slot(node, inputs, producer=self))


class StaticOutputPod(Pod):
    """An operator: it arranges the values of its inputs, and makes none.

    A subclass implements `static_process`. Its code and attributes are its identity. To learn its
    columns, it is also given empty streams, unless it overrides `output_schema`.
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
            least = counted(self.arity.start, "stream")
            wanted = f"{least} or more" if len(self.arity) > 1 else least
            raise InputValidationError(f"{type(self).__name__} takes {wanted}, not {len(streams)}.")
        mode = CacheMode(cache_mode)
        node = OperatorNode(label=label or "", kernel=self._kernel(), cache_mode=mode)
        return DynamicPodStream(self._declare(node, streams))

    process = __call__

    def static_process(self, *streams: Stream) -> Any:
        """The whole output for whole inputs: a stream, or a table whose tags keep their names."""
        if not isinstance(self, Kernel):
            raise NotImplementedError(f"{type(self).__name__} must implement static_process.")
        return stream_of(self.apply(*(stream._frame() for stream in streams)))

    def identity_structure(self) -> tuple[str, dict[str, Any]]:
        """The kind of operator and its settings. For a user's operator, a digest of its code."""
        kernel = self._kernel()
        return kernel.kind, kernel.settings()

    def _kernel(self) -> Kernel:
        """A subclass that only presets a built-in operator's settings stays that operator."""
        theirs = (cls for cls in type(self).__mro__ if not cls.__module__.startswith("orca_core."))
        plain = all(_HOOKS.isdisjoint(vars(cls)) for cls in theirs)
        return self if plain and isinstance(self, Kernel) else _UserKernel(self)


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
        self._read_files = False

    def is_volatile(self) -> bool:
        return self._read_files

    def settings(self) -> dict[str, Any]:
        return {"code": fingerprint(self._pod).digest}

    def symmetry(self, arity: int) -> Collection[object]:
        def shape(part: Any) -> Any:
            if isinstance(part, int):
                found.append(part)
                return part
            return (frozenset if isinstance(part, Set) else tuple)(map(shape, part))

        found: list[int] = []
        symmetry: Collection[object] = shape(self._pod.argument_symmetry(tuple(range(arity))))
        if sorted(found) != list(range(arity)):
            raise InputValidationError(f"{self.kind}.argument_symmetry must hold each input once.")
        return symmetry

    def reads(self, *inputs: Frame) -> list[tuple[int, str]]:
        return [(at, name) for at, frame in enumerate(inputs) for name in frame.columns]

    def predict(self, *layouts: Frame) -> Frame:
        if (declared := self._declared(layouts)) is not None:
            tags, data = declared
            empty = {
                n: Column(t, pl.Series(dtype=t.storage)) for n, t in (tags | data).types.items()
            }
            return with_records(source_frame(empty, list(tags), ""), layouts)
        try:
            return self.apply(*layouts).layout()
        except Exception as error:
            error.add_note(
                f"{self.kind} was given empty streams, to learn its columns. If it cannot take "
                "those, override output_schema."
            )
            raise

    def apply(self, *inputs: Frame) -> Frame:
        watch = Watch(self._pod)
        with TRACKER_MANAGER.no_tracking(), watch.calls(int) as recording:
            result = self._pod.static_process(*map(stream_of, inputs))
        self._read_files |= bool(watch.kept() | recording.files(0))
        if isinstance(result, Stream):
            frame = result._frame().map_columns(lambda _, column: column.loaded())
            columns, tags = frame.columns, list(frame.tags)
        elif declared := self._declared([frame.layout() for frame in inputs]):
            tags, types = list(declared[0]), (declared[0] | declared[1]).types
            columns = columns_of(restored(columns_of(result, expected=types), inputs), types, types)
        else:
            columns = restored(columns_of(result), inputs)
            tags = [name for name in columns if any(name in frame.tags for frame in inputs)]
        return with_records(source_frame(columns, tags, ""), inputs)

    def _declared(self, layouts: Sequence[Frame]) -> tuple[Schema, Schema] | None:
        """The schemas that the user's `output_schema` gives, if there is one."""
        if type(self._pod).output_schema is StaticOutputPod.output_schema:
            return None
        with TRACKER_MANAGER.no_tracking():
            tags, data = self._pod.output_schema(*map(stream_of, layouts))
        return Schema(tags), Schema(data)
