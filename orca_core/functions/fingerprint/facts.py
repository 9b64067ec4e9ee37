"""What is known of a function from its code alone: the values that it reads, calls and writes."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

FOREVER = 1 << 62


class Path(NamedTuple):
    """A way to a value, such as `config.TABLE[key]`.

    `kind` is global, cell, parameter, import, constant, prefix for text whose start is known, or
    text for a parameter that is turned into text.
    A step is (".", name), ("[", the key's path), ("*", None) for any item, or ("/", a file's name).
    """

    kind: str
    root: Any
    steps: tuple[tuple[str, Any], ...] = ()

    def then(self, how: str, key: Any = None) -> "Path":
        """This path, one step longer."""
        return Path(self.kind, self.root, (*self.steps, (how, key)))

    @property
    def names(self) -> list[str]:
        """The variable and the attributes on the way."""
        return [self.root, *(key for how, key in self.steps if how == ".")]


TEXT = Path("text", "")


def is_fixed(value: object) -> bool:
    """Whether this is the way to a value that is the same in every call."""
    return isinstance(value, Path) and value.kind not in ("parameter", "prefix", "text")


class Site(NamedTuple):
    """Where an instruction is, and where the branch that holds it ends."""

    code: int
    offset: int
    branch_end: int


class Call(NamedTuple):
    callee: Path
    args: tuple[Path | None, ...]
    keywords: tuple[str, ...]  # the names of the last arguments
    site: Site


class Write(NamedTuple):
    target: Path
    value: Path | None
    counts: bool  # as in `n += 1`
    site: Site


@dataclass
class Flow:
    """The facts about a function's code, the functions nested in it included."""

    digest: str
    reads: dict[Path, None] = field(default_factory=dict)  # outside names, and parts of them
    uses: dict[Path, None] = field(default_factory=dict)  # values that are looked at
    calls: list[Call] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    texts: set[str] = field(default_factory=set)  # its constants
    attributes: set[str] = field(default_factory=set)
    local_attributes: set[str] = field(default_factory=set)  # those of values that may vary
