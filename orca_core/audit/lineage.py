"""Which columns a column is made of, and which decide its rows."""

from collections.abc import Iterable
from dataclasses import replace

from orca_core.graph.nodes import upstream_first
from orca_core.model.indexing import run_starts
from orca_core.operators.kernel import Kept, Kernel, extended
from orca_core.store.replay import Replay
from orca_core.store.snapshots import Snapshot

Place = tuple[str, str]
"""A snapshot's id and one of its columns."""


def names(snapshot: Snapshot, *parts: str) -> list[str]:
    """The names of a snapshot's "tags" or "data" columns, or of all."""
    return [name for part in parts or ("tags", "data") for name, _ in snapshot.layout[part]]


def made_columns(snapshot: Snapshot) -> list[str]:
    """The columns whose values start here: all of a source's, and a function's outputs."""
    if snapshot.kind == "function":
        return [name for name, _ in (snapshot.stored or snapshot.layout)["data"]]
    return names(snapshot) if snapshot.kind == "source" else []


def is_opaque(snapshot: Snapshot) -> bool:
    """Whether it is an operator whose work cannot be replayed: a user's own, or a log."""
    return snapshot.kind == "operator" and snapshot.detail["kept"] == Kept.ROWS.name


def name_of(snapshot: Snapshot) -> str:
    """The source id, or the name of the function or operator."""
    detail = snapshot.detail
    return str(
        detail.get("source_id") or detail.get("name") or detail.get("operator", "partitions")
    )


class Lineage:
    """The graph of snapshots, column by column."""

    def __init__(self, replay: Replay) -> None:
        self.replay = replay
        self._parents: dict[str, dict[str, list[Place]]] = {}

    def upstream(self, *ids: str) -> list[Snapshot]:
        """These snapshots and all that they rest on, each after its inputs."""
        order = upstream_first(ids, lambda each: self.replay.snapshot(each).inputs)
        return [self.replay.snapshot(each) for each in order]

    def parents(self, snapshot_id: str) -> dict[str, list[Place]]:
        """For each column, the columns of the snapshot's inputs that its values come from."""
        if snapshot_id not in self._parents:
            self._parents[snapshot_id] = self._find_parents(self.replay.snapshot(snapshot_id))
        return self._parents[snapshot_id]

    def closure(self, places: Iterable[Place]) -> list[Place]:
        """These columns and all that their values come from."""
        return upstream_first(places, self._behind)

    def makers(self, places: Iterable[Place]) -> list[Place]:
        """The nearest source columns and function outputs behind these, past all operators."""
        return list(filter(self._is_made, self.back_to_makers(places)))

    def back_to_makers(self, places: Iterable[Place]) -> list[Place]:
        """These columns, their `makers`, and the columns in between."""
        return upstream_first(places, lambda p: [] if self._is_made(p) else self._behind(p))

    def parts(self, snapshot: Snapshot) -> list[Snapshot]:
        """A snapshot's partitions, or itself."""
        ids = snapshot.inputs if snapshot.kind == "parts" else [snapshot.id]
        return [self.replay.snapshot(each) for each in ids]

    def chosen(self, snapshot: Snapshot, column: str | None) -> list[Place]:
        """The column that a question names, or else all that hold data."""
        if column is not None:
            self.replay.layout(snapshot).column(column)
            return [(snapshot.id, column)]
        return [(snapshot.id, name) for name in names(snapshot, "data") or names(snapshot)]

    def deciding(self, snapshot: Snapshot) -> list[tuple[str, str]]:
        """The source ids and columns that decide which rows a snapshot has, or their order."""
        read = [place for each in self.upstream(snapshot.id) for place in self.reads(each)]
        found = ((self.replay.snapshot(each), name) for each, name in self.closure(read))
        return list(dict.fromkeys((name_of(s), name) for s, name in found if s.kind == "source"))

    def arguments(self, function: Snapshot) -> list[Place]:
        """The columns that a function takes."""
        return [(function.inputs[0], name) for name in function.detail["columns"]]

    def input_columns(self, snapshot: Snapshot) -> list[Place]:
        """Every column of every input."""
        return [(i, name) for i in snapshot.inputs for name in names(self.replay.snapshot(i))]

    def _is_made(self, place: Place) -> bool:
        return place[1] in made_columns(self.replay.snapshot(place[0]))

    def _behind(self, place: Place) -> list[Place]:
        return self.parents(place[0])[place[1]]

    def reads(self, snapshot: Snapshot) -> list[Place]:
        """The columns whose values decide which rows this one snapshot has, or their order."""
        if snapshot.kind in ("source", "derived"):
            identifying = [name for name, _ in snapshot.layout["records"][0]["fields"]]
            frame = self.replay.frame(snapshot.id)
            repeats = not run_starts(frame.tag_keys(), len(frame)).all()  # they sort by content
            sorting = names(snapshot) if repeats else names(snapshot, "tags")
            return [(snapshot.id, name) for name in (*sorting, *identifying)]
        if snapshot.kind == "function":
            return self.arguments(snapshot) if snapshot.notes.get("on_error") == "skip" else []
        if is_opaque(snapshot):
            return self.input_columns(snapshot)
        if snapshot.kind != "operator":
            return []
        read = [(snapshot.inputs[at], name) for at, name in snapshot.detail["reads"]]
        if snapshot.detail["operator"] == "MergeJoin":  # it sorts the values that collide
            merged = (self.parents(snapshot.id)[name] for name in names(snapshot, "data"))
            read += [place for places in merged if len(places) > 1 for place in places]
        return read

    def _find_parents(self, snapshot: Snapshot) -> dict[str, list[Place]]:
        offered = self.input_columns(snapshot)
        if snapshot.kind == "operator" and snapshot.detail["kept"] == Kept.SETTINGS.name:
            return self._replayed(snapshot)
        namesakes: dict[str, list[Place]] = {}
        for place in offered:
            namesakes.setdefault(place[1], []).append(place)
        if is_opaque(snapshot):
            return dict.fromkeys(names(snapshot), offered)
        found = {name: namesakes.get(name, []) for name in names(snapshot)}
        if snapshot.kind == "function":
            found |= dict.fromkeys(made_columns(snapshot), self.arguments(snapshot))
        return found

    def _replayed(self, snapshot: Snapshot) -> dict[str, list[Place]]:
        layouts = [
            self.replay.layout(self.replay.snapshot(each)).map_columns(
                lambda name, column, at=at: replace(column, origins=frozenset({(at, name)}))  # type: ignore[misc]
            )
            for at, each in enumerate(snapshot.inputs)
        ]
        kernel = Kernel.kinds[snapshot.detail["operator"]](**snapshot.detail["settings"])
        output = kernel.apply(*extended(layouts, snapshot.detail["suffixes"]))
        return {
            name: [(snapshot.inputs[at], origin) for at, origin in sorted(column.origins)]
            for name, column in output.columns.items()
        }
