"""From source rows forward to the published rows that rest on them."""

from collections.abc import Iterable, Iterator, Mapping

import polars as pl

from orca_core.audit.cells import Cells
from orca_core.audit.lineage import Lineage, Place, made_columns, name_of, names
from orca_core.audit.text import tag_text, unmatched
from orca_core.model.display import Table, Tabular, counted
from orca_core.model.indexing import positions
from orca_core.model.selection import Where, matches
from orca_core.store.snapshots import Snapshot

_SCHEMA = {"pipeline": pl.String, "node": pl.String, "tags": pl.String}


class Impact(Tabular):
    """The rows whose traces hold some cells, in every pipeline of a store."""

    def __init__(
        self,
        lineage: Lineage,
        label: str,
        snapshot: Snapshot,
        where: Where | None,
        column: str | None,
        published: Mapping[tuple[str, str], Snapshot],
    ) -> None:
        self.label, self._lineage, self._cells = label, lineage, Cells(lineage)
        everything = lineage.upstream(*(each.id for each in published.values()))
        starts = list(_versions(lineage, snapshot, everything))
        columns = [name for _, name in lineage.chosen(snapshot, column)] if column else None
        self.rows = int(matches(self._cells.frame(snapshot.id), where).sum())
        """How many rows were followed."""
        self._notes = [] if self.rows else unmatched(self._cells.frame(snapshot.id), where)
        self._followed = {place for each in starts for place in lineage.chosen(each, column)}
        seeds = [
            self._cells.held(
                [(each.id, name) for name in columns or names(each)],
                matches(self._cells.frame(each.id), where).arg_true(),
            )
            for each in starts
        ]
        below = {each.id: at for at, each in enumerate(_downstream(starts, everything))}
        marks = self._spread(pl.concat(seeds)["cell"], map(lineage.replay.snapshot, below))
        below.pop(snapshot.id, None)
        nodes = [(address, each) for address, each in published.items() if each.id in below]
        self._found = {
            address: (each, self._reached(lineage.chosen(each, None), marks))
            for address, each in sorted(nodes, key=lambda item: below[item[1].id])
        }

    @property
    def counts(self) -> dict[tuple[str, str], int]:
        """For each pipeline and node downstream, how many of its rows are affected."""
        return {address: rows["row"].n_unique() for address, (_, rows) in self._found.items()}

    @property
    def deciding(self) -> dict[tuple[str, str], list[str]]:
        """The pipelines and nodes in which the columns decide which rows meet, with those columns.

        An edit to one can change rows there and below that are not counted as affected.
        """
        lineage, found = self._lineage, {}
        for address, (snapshot, _) in self._found.items():
            parts = (part for part in lineage.parts(snapshot) if part.kind != "derived")
            read = lineage.closure(place for part in parts for place in lineage.reads(part))
            if columns := sorted({name for _, name in self._followed.intersection(read)}):
                found[address] = columns
        return found

    def to_polars(self) -> pl.DataFrame:
        """Each affected row: its `pipeline`, `node` and `tags`, and the affected `columns`."""
        parts = [pl.DataFrame(schema={**_SCHEMA, "columns": pl.List(pl.String)})]
        for (pipeline, label), (snapshot, found) in self._found.items():
            rows = found.group_by("row").agg("columns").sort("row")
            tags = tag_text(self._cells.frame(snapshot.id).take(rows["row"]))
            rows = rows.with_columns(pipeline=pl.lit(pipeline), node=pl.lit(label), tags=tags)
            parts.append(rows.select(*_SCHEMA, "columns"))
        return pl.concat(parts)

    def _spread(self, cells: pl.Series, snapshots: Iterable[Snapshot]) -> pl.DataFrame:
        """Mark `cells`, and then the outputs of each call that took a marked cell."""
        marks = _marks(cells)
        for each in (each for each in snapshots if each.kind == "function"):
            rows = self._cells.marked(self._cells.taken(each, positions(each.rows)), marks)["row"]
            made = (self._cells.addresses((each.id, name), rows) for name in made_columns(each))
            marks = pl.concat([marks, *map(_marks, made)])
        return marks

    def _reached(self, places: Iterable[Place], marks: pl.DataFrame) -> pl.DataFrame:
        return pl.concat(
            self._cells.marked(self._cells.held([place]), marks).with_columns(
                columns=pl.lit(place[1])
            )
            for place in places
        )

    def _table(self) -> Table:
        rows = [
            [
                *address,
                found["row"].n_unique(),
                each.rows,
                ", ".join(found["columns"].unique().sort()),
            ]
            for address, (each, found) in self._found.items()
        ]
        title = f"Impact of {counted(self.rows, 'row')} of {self.label!r}"
        notes = self._notes or [
            f"{label}: which rows it has also rests on {', '.join(columns)}, so an edit there can "
            "change more rows, here and below"
            for (_, label), columns in self.deciding.items()
        ]
        return title, ["pipeline", "node", "affected", "of", "columns"], rows, notes


def _versions(lineage: Lineage, start: Snapshot, others: list[Snapshot]) -> Iterator[Snapshot]:
    """`start`; and of a source also earlier states, and the same rows in other pipelines."""
    ours = {each.id: each for each in lineage.parts(start)}
    sources = [each for each in ours.values() if each.kind == "source"]
    tables, rows = {s.table for s in sources}, {(name_of(s), s.data_version) for s in sources}
    yield from ours.values()
    for each in (each for each in others if each.kind == "source" and each.id not in ours):
        if each.table in tables or (name_of(each), each.data_version) in rows:
            yield each


def _downstream(starts: list[Snapshot], ordered: list[Snapshot]) -> Iterator[Snapshot]:
    reached = {each.id for each in starts}
    for each in ordered:
        if not reached.isdisjoint(each.inputs):
            reached.add(each.id)
            yield each


def _marks(cells: pl.Series) -> pl.DataFrame:
    return cells.to_frame("cell").with_columns(mark=True)
