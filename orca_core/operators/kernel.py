"""What every operator kernel states about itself."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from enum import Enum, auto
from typing import Any, ClassVar

from orca_core.errors import InputValidationError, choices
from orca_core.hashing.values import hex_of
from orca_core.model.frame import Frame

Names = str | Iterable[str]


class Strategy(Enum):
    """How a kernel is fed when its inputs arrive in chunks."""

    PER_ROW = auto()
    ACCUMULATE = auto()
    BUILD_PROBE = auto()
    SYMMETRIC_HASH = auto()
    BARRIER = auto()


class Kept(Enum):
    """What a snapshot must hold for the output to be rebuilt without user code."""

    SETTINGS = auto()
    RECORDS = auto()
    ROWS = auto()


class Kernel(ABC):
    """Frames in, a frame in canonical order out.

    A built-in kernel is a frozen dataclass whose fields are its settings.
    """

    kinds: ClassVar[dict[str, type["Kernel"]]] = {}
    kind: ClassVar[str]
    kept: ClassVar[Kept] = Kept.SETTINGS
    commutes: ClassVar[bool] = False
    merges: ClassVar[bool] = False
    """Whether the output holds the records of several inputs, which extends their names."""
    keeps_order: ClassVar[bool] = False
    """Whether rows of the first input stay in order."""

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("orca_core.operators."):
            cls.kind = cls.__name__
            Kernel.kinds[cls.kind] = cls

    @abstractmethod
    def apply(self, *inputs: Frame) -> Frame:
        """The output."""

    def predict(self, *layouts: Frame) -> Frame:
        """The output's layout."""
        return self.apply(*layouts).layout()

    def strategy(self, arity: int) -> Strategy:
        """How to stream this many inputs."""
        return Strategy.BARRIER

    def settings(self) -> dict[str, Any]:
        """The parameters, as JSON."""
        own = fields(Kernel.kinds[self.kind])  # type: ignore[arg-type]
        return {field.name: getattr(self, field.name) for field in own}

    def identity(self) -> str:
        """The hash of the kind and the parameters."""
        return hex_of(self.kind, self.settings())

    def symmetry(self, arity: int) -> Collection[object]:
        """The input positions, in frozensets where they commute and tuples where they do not."""
        return (frozenset if self.commutes else tuple)(range(arity))

    def is_volatile(self) -> bool:
        """Whether the output can change although the identity and the inputs do not."""
        return False

    def is_local(self, tag: str | None, restricted: Sequence[bool]) -> bool:
        """Whether restricting some inputs to a value of `tag` restricts the output to it.

        With no tag: whether any subset of their rows gives a subset of the output.
        """
        return False

    def names_used(self) -> Iterable[str]:
        """The column names in the settings."""
        return getattr(self, "columns", None) or getattr(self, "name_map", ())

    def names_given(self) -> Iterable[str]:
        """The column names that it brings in."""
        return getattr(self, "name_map", {}).values()

    def reads(self, *inputs: Frame) -> list[tuple[int, str]]:
        """The columns, by input, whose values decide which rows come out or meet."""
        return []

    def apply_counting(self, *inputs: Frame) -> tuple[Frame, int]:
        """The output, and how many input rows found no partner."""
        return self.apply(*inputs), 0


def extended(inputs: Sequence[Frame], suffixes: Sequence[str]) -> list[Frame]:
    """The inputs, with each one's suffix added to the names of its system tags."""
    return [
        replace(f, records=tuple(replace(r, path=r.path and r.path + suffix) for r in f.records))
        for f, suffix in zip(inputs, suffixes, strict=True)
    ]


def as_names(names: Names) -> tuple[str, ...]:
    """One name or several, as a tuple without repeats."""
    if isinstance(names, set | frozenset):
        return tuple(sorted(names))
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def require(names: Iterable[str], columns: Mapping[str, object], role: str) -> None:
    """Raise unless all `names` are among `columns`, which play `role`."""
    for name in names:
        if name not in columns:
            raise InputValidationError(f"No {role} column {name!r}. {choices(name, columns)}")
