"""Following single values through a store's snapshots.

Each cell of a source and each output of a call has an integer address. Operators move addresses
along with values, so any snapshot, replayed, says which cells it holds. A link is a row of a table
with the columns "row" and "cell".
"""

from collections.abc import Collection, Iterable, Iterator

import polars as pl

from orca_core.audit.lineage import Lineage, Place, is_opaque, made_columns
from orca_core.model.frame import Frame
from orca_core.model.indexing import INDEX, positions, repeated
from orca_core.store.replay import Own
from orca_core.store.snapshots import Snapshot

_ROWS = 1 << 40
_NO_LINKS = pl.DataFrame(schema={"row": INDEX, "cell": pl.Int64})


class Cells:
    """The addresses of cells, and the links between them. `only` limits them by column name."""

    def __init__(self, lineage: Lineage, only: Collection[str] | None = None) -> None:
        self.lineage, self.replay, self._only = lineage, lineage.replay, only
        self._numbers: dict[Place, int] = {}
        self._input_rows: dict[str, pl.Series] = {}

    def frame(self, snapshot_id: str) -> Frame:
        """A snapshot's rows, with the address of each value."""
        return self.replay.frame(snapshot_id, self._stamp)

    def held(self, places: Iterable[Place], rows: pl.Series | None = None) -> pl.DataFrame:
        """Links from `rows`, or all rows, to the cells that these columns hold there."""
        return pl.concat([_NO_LINKS, *(self._held(place, rows) for place in places)])

    def taken(self, function: Snapshot, rows: pl.Series) -> pl.DataFrame:
        """Links from rows of a function to the cells that it was called with."""
        if function.id not in self._input_rows:
            parent, own = self.frame(function.inputs[0]), self.replay.own(function).frame
            self._input_rows[function.id] = parent.positions_of(own)
        ours = self._input_rows[function.id]
        links = self.held(self.lineage.arguments(function), ours.gather(rows))
        return links.with_columns(row=ours.search_sorted(links["row"]))

    def addresses(self, place: Place, rows: pl.Series) -> pl.Series:
        """The addresses of some rows of a column."""
        return rows.cast(pl.Int64) + self._numbers.setdefault(place, len(self._numbers)) * _ROWS

    def located(self, cells: pl.Series) -> Iterator[tuple[Snapshot, str, pl.Series]]:
        """The inverse of `addresses`: each column that `cells` lie in, with their rows in order."""
        places, numbers = list(self._numbers), cells // _ROWS
        for number in numbers.unique().sort():
            rows = (cells.filter(numbers == number) % _ROWS).unique().sort().cast(INDEX)
            yield self.replay.snapshot(places[number][0]), places[number][1], rows

    def behind(self, snapshot: Snapshot, column: str, rows: pl.Series) -> pl.Series:
        """The cells that these located cells were made of."""
        if column not in made_columns(snapshot):
            return self.held(self._unmatched_inputs((snapshot.id, column)))["cell"]
        return (self.taken(snapshot, rows) if snapshot.kind == "function" else _NO_LINKS)["cell"]

    def closure(self, cells: pl.Series) -> pl.Series:
        """These cells and all that they rest on."""
        seen = frontier = cells.unique()
        while len(frontier):
            found = pl.concat(self.behind(*each) for each in self.located(frontier)).unique()
            frontier = found.filter(~found.is_in(seen.implode()))
            seen = pl.concat([seen, frontier])
        return seen

    def matched(self, cells: pl.Series) -> pl.Series:
        """These cells, with each stand-in replaced by all that it stands for."""
        stand_ins = (each for each in self.located(cells) if each[1] not in made_columns(each[0]))
        return pl.concat([cells, *(self.matched(self.behind(*each)) for each in stand_ins)])

    def marked(self, links: pl.DataFrame, marks: pl.DataFrame) -> pl.DataFrame:
        """Given cells that each have a "mark": the rows that link to one, with that mark."""
        unmatched = [
            place
            for place in self._numbers
            if place[1] not in made_columns(self.replay.snapshot(place[0]))
        ]
        for place in unmatched:
            if (cell := self._stand_in(place)) in links["cell"]:
                found = self.marked(self.held(self._unmatched_inputs(place)), marks)
                found = found.select(cell=pl.lit(cell, pl.Int64), mark="mark").drop_nulls()
                marks = pl.concat([marks, found.unique()])
        return links.join(marks, "cell").select("row", "mark").unique()

    def _stamp(self, snapshot: Snapshot, own: Own, name: str) -> pl.Series | None:
        if snapshot.kind == "derived" or not (self._only is None or name in self._only):
            return None
        return self.addresses((snapshot.id, name), positions(len(own.frame)))

    def _held(self, place: Place, rows: pl.Series | None) -> pl.DataFrame:
        frame = self.frame(place[0])
        cells = frame.columns[place[1]].cells
        cells = repeated(None, len(frame), pl.Int64) if cells is None else cells
        links = pl.DataFrame({"row": positions(len(frame)), "cell": cells})
        links = flattened(links if rows is None else links[rows], "cell")
        if links["cell"].has_nulls() and self._unmatched_inputs(place):
            return links.with_columns(links["cell"].fill_null(self._stand_in(place)))
        return links.drop_nulls()

    def _stand_in(self, place: Place) -> int:
        """One address for all of `_unmatched_inputs`, so that rows need not each link to them."""
        return int(self.addresses(place, pl.Series([0]))[0])

    def _unmatched_inputs(self, place: Place) -> list[Place]:
        """What a value may rest on if a user's operator made it of none of its input's values."""
        crossed = (self.replay.snapshot(each) for each, _ in self.lineage.back_to_makers([place]))
        return [p for each in filter(is_opaque, crossed) for p in self.lineage.input_columns(each)]


def flattened(table: pl.DataFrame, name: str) -> pl.DataFrame:
    """One row for each innermost item of the lists in the column `name`."""
    while table[name].dtype == pl.List:
        table = table.explode(name, empty_as_null=False, keep_nulls=True)
    return table
