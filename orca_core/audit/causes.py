"""Putting each change between two runs down to source cells, files or code."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from orca_core.audit.cells import Cells, flattened
from orca_core.audit.changes import Change
from orca_core.audit.executions import Outcomes, files_of
from orca_core.audit.lineage import made_columns, name_of, names
from orca_core.engine.steps.causes import of_code, of_files
from orca_core.hashing.columns import digest_rows
from orca_core.model.frame import Record
from orca_core.model.indexing import INDEX, positions
from orca_core.model.records import escape, record_ids
from orca_core.store.snapshots import Snapshot

MOST = 5
"""The causes that are kept for one change."""
_NONE = pl.DataFrame(schema={"at": INDEX, "mark": pl.String})
_REWIRED = "the inputs of `{}` were rewired"
_UNEXPLAINED = "the same inputs and code gave another result"


@dataclass(frozen=True)
class Side:
    """One change in one of the two states."""

    snapshot: Snapshot
    rows: pl.Series
    columns: list[str]

    def numbered(self, marked: pl.DataFrame) -> pl.DataFrame:
        """Marks by row, as marks by position in the change."""
        rows = self.rows.to_frame("row").with_row_index("at")
        return marked.join(rows, "row").select("at", "mark")


class Causes:
    """It is told of nodes upstream first, and hands each one's causes on through its cells."""

    def __init__(self, cells: Cells) -> None:
        self._cells, self._lineage, self._replay = cells, cells.lineage, cells.replay
        self._marks: list[tuple[set[str], pl.DataFrame]] = []
        """Marks on cells, and the snapshots below which they count."""
        self._records: list[tuple[str, str | None, pl.DataFrame]] = []
        """A source id, the column that changed if only one did, and the marks of its records."""
        self._edits: dict[str, list[str]] = {}
        """By snapshot, what differs in its code or files."""

    def note(self, label: str, old: Snapshot, new: Snapshot) -> None:
        """Take in how the code and the files of a node differ."""
        edits = self._code(label, old, new) + of_files(self._changed_files(old, new))
        if self._feeders(old) != self._feeders(new):
            edits.append(_REWIRED.format(label))
        self._edits |= {part.id: edits for s in (old, new) for part in self._lineage.parts(s)}

    def explain(self, label: str, old: Snapshot, new: Snapshot, change: Change) -> pl.Series:
        """For each row of a change, a list of its causes."""
        sides = [
            Side(each, rows, [name for name in names(each) if change.column in (None, name)])
            for each, rows in ((old, change.before), (new, change.after))
            if rows is not None
        ]
        everyone, first = positions(len(change)), self._lineage.parts(new)[0]
        if first.kind == "source":
            found = self._of_source(sides, change)
        else:
            found = pl.concat([_NONE, *(f for side in sides for f in self._inherited(side))])
        if first.kind == "function" and change.column in {*self._made(old), *self._made(new)}:
            own = _for_all(everyone, self._code(label, old, new))
            found = pl.concat([own, *self._by_files(old, new, sides[-1]), found])
        for fallback in (self._by_records, self._by_anything):
            if len(left := everyone.filter(~everyone.is_in(found["at"].implode()))):
                found = pl.concat([found, *fallback(sides, left)])
        listed = found.group_by("at").agg(pl.col("mark").unique().sort().head(MOST)).sort("at")
        for side in sides:
            self._hand_on(side, listed.explode("mark"), change.column is None)
        return listed["mark"]

    def _of_source(self, sides: list[Side], change: Change) -> pl.DataFrame:
        verb = {"added": " is new", "removed": " is gone"}.get(change.kind)
        ending = verb or f"::{escape(change.column or '')} changed"
        records = [self._cells.frame(s.snapshot.id).take(s.rows).records[0] for s in sides]
        marks = f"{escape(records[-1].source_id)}::" + record_ids(records[-1]) + ending
        for record in records:
            keys = pl.DataFrame({"key": digest_rows([record.values], None), "mark": marks})
            self._records.append((record.source_id, change.column, keys))
        return marks.to_frame("mark").with_row_index("at")

    def _inherited(self, side: Side) -> Iterator[pl.DataFrame]:
        """The marks of the cells that the rows hold or, for a function's outputs, were made of."""
        made = self._made(side.snapshot)
        passed = [(side.snapshot.id, name) for name in side.columns if name not in made]
        links = [self._cells.held(passed, side.rows)]
        if not made.isdisjoint(side.columns):
            for part, rows in self._own_rows(side):
                taken = self._cells.taken(part, rows["own"]).rename({"row": "own"})
                links.append(taken.join(rows, "own").select("row", "cell"))
        upstream = {each.id for each in self._lineage.upstream(side.snapshot.id)}
        if marks := [marks for ids, marks in self._marks if not upstream.isdisjoint(ids)]:
            yield side.numbered(self._cells.marked(pl.concat(links), pl.concat(marks)))

    def _by_files(self, old: Snapshot, new: Snapshot, side: Side) -> Iterator[pl.DataFrame]:
        if not (changed := self._changed_files(old, new)):
            return
        marks = pl.DataFrame({"path": changed, "mark": of_files(changed)})
        for part, rows in self._own_rows(side):
            files = Outcomes(self._replay, part, rows["own"]).files().rename({"row": "own"})
            yield side.numbered(files.join(marks, "path").join(rows, "own"))

    def _by_records(self, sides: list[Side], left: pl.Series) -> Iterator[pl.DataFrame]:
        """Changes to the rows' own source records, in the columns that decide which rows meet."""
        for side in sides:
            rows = self._cells.frame(side.snapshot.id).take(side.rows.gather(left))
            for source_id, marks in self._deciding(side):
                for record in (each for each in rows.records if each.source_id == source_id):
                    yield _record_keys(record, left).join(marks, "key").select("at", "mark")

    def _by_anything(self, sides: list[Side], left: pl.Series) -> Iterator[pl.DataFrame]:
        """Whatever changed upstream that may decide which rows there are."""
        upstream = self._lineage.upstream(*(side.snapshot.id for side in sides))
        causes = [edit for each in upstream for edit in self._edits.get(each.id, ())]
        causes = causes or [
            c for s in sides for _, m in self._deciding(s) for c in m["mark"][:MOST]
        ]
        yield _for_all(left, sorted(set(causes))[:MOST] or [_UNEXPLAINED])

    def _deciding(self, side: Side) -> list[tuple[str, pl.DataFrame]]:
        deciding = self._lineage.deciding(side.snapshot)
        sources = {source_id for source_id, _ in deciding}
        return [
            (source_id, marks)
            for source_id, column, marks in self._records
            if (source_id, column) in deciding or (column is None and source_id in sources)
        ]

    def _hand_on(self, side: Side, causes: pl.DataFrame, whole_rows: bool) -> None:
        """Mark the cells that start here, and those of rows that an operator added or removed."""
        snapshot, parts = side.snapshot, self._lineage.parts(side.snapshot)
        routed = whole_rows and parts[0].kind == "operator"
        places = [(snapshot.id, n) for n in side.columns if routed or n in self._made(snapshot)]
        links = self._cells.held(places, side.rows)
        if routed:  # a cell that other rows hold too says nothing about these
            everywhere = self._cells.held(places)
            shared = everywhere.filter(pl.col("cell").is_in(links["cell"].implode()))
            links = links.join(shared.join(links, ["row", "cell"], "anti"), "cell", "anti")
        marks = links.join(causes.with_columns(row=side.rows.gather(causes["at"])), "row")
        self._marks.append(({part.id for part in parts}, marks.select("cell", "mark")))

    def _own_rows(self, side: Side) -> Iterator[tuple[Snapshot, pl.DataFrame]]:
        """For each partition of a function: each "row" of the whole, and its "own" there."""
        links = self._cells.held([(side.snapshot.id, min(self._made(side.snapshot)))], side.rows)
        for part, name, rows in self._cells.located(links["cell"]):
            own = pl.DataFrame({"own": rows, "cell": self._cells.addresses((part.id, name), rows)})
            yield part, links.join(own, "cell").select("row", "own")

    def _made(self, snapshot: Snapshot) -> set[str]:
        return set(made_columns(self._lineage.parts(snapshot)[0]))

    def _code(self, label: str, old: Snapshot, new: Snapshot) -> list[str]:
        before, after = (self._lineage.parts(each)[-1] for each in (old, new))
        if before.kind == after.kind == "function":
            parts = of_code(before.notes["parts"], after.notes["parts"])
            return [f"{name_of(after)}(): {part}" for part in parts]
        same = before.detail.get("identity") == after.detail.get("identity")
        rewired = self._sources(before) != self._sources(after)
        edits = [_REWIRED.format(label)] if rewired else []
        return edits if same else [f"{after.kind} `{label}` changed"]

    def _feeders(self, snapshot: Snapshot) -> list[str]:
        """What sort of node each input is, which tells that one was put in or taken out."""
        inputs = map(self._replay.snapshot, self._lineage.parts(snapshot)[-1].inputs)
        parts = (self._lineage.parts(each)[-1] for each in inputs)
        return sorted(
            part.detail.get("operator") or part.detail.get("name", part.kind) for part in parts
        )

    def _sources(self, snapshot: Snapshot) -> list[str]:
        return sorted(record["scope"] for record in snapshot.layout["records"])

    def _changed_files(self, old: Snapshot, new: Snapshot) -> list[str]:
        before, after = (
            {
                p: d
                for part in self._lineage.parts(s)
                for p, d in files_of(self._replay, part).items()
            }
            for s in (old, new)
        )
        return [path for path, digest in after.items() if before.get(path, digest) != digest]


def _for_all(at: pl.Series, causes: list[str]) -> pl.DataFrame:
    return at.to_frame("at").join(pl.Series("mark", causes, pl.String).to_frame(), how="cross")


def _record_keys(record: Record, at: pl.Series) -> pl.DataFrame:
    table = flattened(pl.DataFrame({"at": at, "key": record.values}), "key")
    return table.with_columns(key=digest_rows([table["key"]], None))
