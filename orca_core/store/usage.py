"""What takes space in a store, and what upkeep freed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from orca_core.model.display import counted, text_table
from orca_core.store.bucket import Listed
from orca_core.store.inventory import Inventory, root_of
from orca_core.store.results import identity_of
from orca_core.store.snapshots import snapshot_key

_NAMED_BY_FOLDER = ("results", "sources", "derived", "operators")


@dataclass(frozen=True)
class Part:
    """The files of one kind that belong to one function, node, source or dataset."""

    kind: str
    name: str
    files: int
    bytes: int


@dataclass(frozen=True, repr=False)
class Usage:
    """Space by part, the largest first."""

    parts: tuple[Part, ...]

    @property
    def bytes(self) -> int:
        """The total size."""
        return sum(part.bytes for part in self.parts)

    @property
    def files(self) -> int:
        """The number of files."""
        return sum(part.files for part in self.parts)

    def to_dict(self) -> dict[str, Any]:
        """The same as JSON."""
        parts = [asdict(part) for part in self.parts]
        return {"bytes": self.bytes, "files": self.files, **vars(self), "parts": parts}

    def _title(self) -> str:
        return f"{_size(self.bytes)} in {counted(self.files, 'file')}"

    def __repr__(self) -> str:
        rows = [[part.kind, part.name, part.files, part.bytes] for part in self.parts]
        header = ["kind", "name", "files", "bytes"]
        return text_table(self._title(), header, rows) if rows else self._title()


@dataclass(frozen=True, repr=False)
class Freed(Usage):
    """What `gc` removed, or would remove. A file that it shrinks counts by the rows dropped."""

    dry_run: bool
    beside_runs: bool
    """Whether runs were active, so that whatever they use was left for another time."""

    def _title(self) -> str:
        spared = "; what active runs use was left alone" * self.beside_runs
        return f"{'Would free' if self.dry_run else 'Freed'} {super()._title()}{spared}"


def parts_of(files: Iterable[Listed], inventory: Inventory) -> tuple[Part, ...]:
    """Add up files by what they belong to."""
    owners = _owners(inventory)
    sizes: dict[tuple[str, str], list[int]] = defaultdict(list)
    for file in files:
        kind, folders = root_of(file.key), file.key.split("/")[:-1]
        if kind in _NAMED_BY_FOLDER:
            name = "/".join(folders[1 : 3 if kind in ("sources", "derived") else 2])
        elif kind in ("values", "nodes", "datasets"):
            name = owners.get("/".join(folders[: 3 if kind == "datasets" else 2]), "")
        else:
            kind, name = kind if kind in ("files", "errors") else "records", ""
        sizes[kind, name].append(file.size)
    parts = (Part(*owner, len(each), sum(each)) for owner, each in sizes.items())
    return tuple(sorted(parts, key=lambda part: -part.bytes))


def _owners(inventory: Inventory) -> dict[str, str]:
    """Names for the folders that are named by a hash."""
    owners = {f"values/{identity_of(t)}": t.split("/")[1] for t in inventory.tables("results")}
    for _, binding in inventory.read("datasets/names"):
        owners[f"datasets/tables/{binding['version']}"] = binding["name"]
    for _, head in inventory.read("heads"):
        manifest = head["snapshot"] and inventory.bucket.get_document(
            snapshot_key(head["snapshot"])
        )
        if manifest:
            owners[f"nodes/{manifest['pipeline_hash']}"] = f"{head['pipeline']}/{head['label']}"
    return owners


def _size(count: float) -> str:
    for unit in ("kB", "MB", "GB"):
        if (count := count / 1000) < 1000:
            return f"{count:.1f} {unit}"
    return f"{count / 1000:,.1f} TB"
