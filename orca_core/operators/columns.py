"""Kernels that select, drop, rename and move columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

from orca_core.errors import InputValidationError
from orca_core.model.frame import Column, Frame, check_names
from orca_core.operators.kernel import Kernel, Names, Strategy, as_names, require


class _PerRow(Kernel):
    def strategy(self, arity: int) -> Strategy:
        return Strategy.PER_ROW

    def is_local(self, tag: str | None, restricted: Sequence[bool]) -> bool:
        return tag is None or self._keeps_tag(tag)

    def _keeps_tag(self, tag: str) -> bool:
        return True


def _rebuilt(
    frame: Frame, tags: Sequence[tuple[str, Column]], data: Sequence[tuple[str, Column]]
) -> Frame:
    check_names([name for name, _ in (*tags, *data)])
    result = replace(frame, tags=dict(tags), data=dict(data))
    same_order = [c for _, c in sorted(tags)] == [c for _, c in sorted(frame.tags.items())]
    return result if same_order else result.sorted()


@dataclass(frozen=True)
class _Choice(_PerRow):
    columns: Names
    strict: bool = True

    on_tags: ClassVar[bool]
    selects: ClassVar[bool]

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", as_names(self.columns))

    def _keeps_tag(self, tag: str) -> bool:
        return not self.on_tags or (tag in self.columns) == self.selects

    def apply(self, *inputs: Frame) -> Frame:
        (frame,) = inputs
        part = frame.tags if self.on_tags else frame.data
        if self.strict:
            require(self.columns, part, "tag" if self.on_tags else "data")
        names = self.columns if self.selects else [n for n in part if n not in self.columns]
        chosen = [(name, part[name]) for name in names if name in part]
        if self.on_tags:
            return _rebuilt(frame, chosen, list(frame.data.items()))
        return replace(frame, data=dict(chosen))


class SelectTagColumns(_Choice):
    on_tags, selects = True, True


class DropTagColumns(_Choice):
    on_tags, selects = True, False


class SelectDataColumns(_Choice):
    on_tags, selects, keeps_order = False, True, True


class DropDataColumns(_Choice):
    on_tags, selects, keeps_order = False, False, True


@dataclass(frozen=True)
class _Rename(_PerRow):
    name_map: Mapping[str, str]
    drop_unmapped: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "name_map", dict(self.name_map))

    def _renamed(self, part: Mapping[str, Column], role: str) -> list[tuple[str, Column]]:
        require(self.name_map, part, role)
        return [
            (self.name_map.get(name, name), column)
            for name, column in part.items()
            if name in self.name_map or not self.drop_unmapped
        ]


class MapTags(_Rename):
    def _keeps_tag(self, tag: str) -> bool:
        return self.name_map.get(tag, None if self.drop_unmapped else tag) == tag

    def apply(self, *inputs: Frame) -> Frame:
        (frame,) = inputs
        return _rebuilt(frame, self._renamed(frame.tags, "tag"), list(frame.data.items()))


class MapData(_Rename):
    keeps_order = True

    def apply(self, *inputs: Frame) -> Frame:
        (frame,) = inputs
        return _rebuilt(frame, list(frame.tags.items()), self._renamed(frame.data, "data"))


@dataclass(frozen=True)
class DataAsTags(_PerRow):
    columns: Names

    def __post_init__(self) -> None:
        object.__setattr__(self, "columns", as_names(self.columns))

    def reads(self, *inputs: Frame) -> list[tuple[int, str]]:
        return [(0, name) for name in self.columns]

    def apply(self, *inputs: Frame) -> Frame:
        (frame,) = inputs
        require(self.columns, frame.data, "data")
        moved = [(name, frame.data[name].loaded()) for name in self.columns]
        for name, column in moved:
            if not column.type.scalar:
                raise InputValidationError(
                    f"Column {name!r} holds {column.type}, but a tag is a single plain value."
                )
        rest = [item for item in frame.data.items() if item[0] not in self.columns]
        return _rebuilt(frame, [*frame.tags.items(), *moved], rest)


@dataclass(frozen=True)
class TagsAsData(_PerRow):
    columns: Names | Mapping[str, str]

    def __post_init__(self) -> None:
        names = self.columns
        mapping = dict(names) if isinstance(names, Mapping) else {n: n for n in as_names(names)}
        object.__setattr__(self, "columns", mapping)

    @property
    def _names(self) -> dict[str, str]:
        return dict(self.columns)  # type: ignore[arg-type]

    def _keeps_tag(self, tag: str) -> bool:
        return self._names.get(tag) != tag

    def apply(self, *inputs: Frame) -> Frame:
        (frame,) = inputs
        require(self._names, frame.tags, "tag")
        tags = [item for item in frame.tags.items() if self._keeps_tag(item[0])]
        copies = [(new, frame.tags[old]) for old, new in sorted(self._names.items())]
        return _rebuilt(frame, tags, [*frame.data.items(), *copies])
