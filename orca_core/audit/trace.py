"""From result rows back to the source cells that they used."""

import html
from collections.abc import Callable, Hashable, Iterator, Mapping
from functools import cached_property
from itertools import islice

import polars as pl

from orca_core.audit.cells import Cells
from orca_core.audit.executions import Execution, Outcomes
from orca_core.audit.lineage import Lineage, made_columns, name_of, names
from orca_core.audit.picture import Box, draw
from orca_core.audit.text import spelled, tag_text, unmatched
from orca_core.model.display import counted, printable, text_table
from orca_core.model.frame import Frame
from orca_core.model.indexing import INDEX
from orca_core.model.records import record_ids
from orca_core.model.selection import Where, matches
from orca_core.store.snapshots import Snapshot

_SIBLINGS, _LINES, _WIDEST = 3, 120, 40
_SCHEMA = dict.fromkeys(["source_id", "record_id", "column", "value"], pl.String)
_Used = dict[str, dict[str, pl.Series]]
"""Rows, by snapshot and column."""
_Branch = tuple[str, Callable[[], list["_Branch"]]]


class Trace:
    """Where some values of a node came from. It prints as a tree."""

    def __init__(
        self,
        lineage: Lineage,
        label: str,
        snapshot: Snapshot,
        where: Where | None,
        column: str | None,
        labels: Callable[[], Mapping[str, str]],
    ) -> None:
        self.label, self._snapshot, self._labels = label, snapshot, labels
        self._lineage, self._replay, self._where = lineage, lineage.replay, where
        self._places = lineage.chosen(snapshot, column)
        self._cells = Cells(lineage, {name for _, name in lineage.closure(self._places)})
        self._rows = matches(self._cells.frame(snapshot.id), where).arg_true()
        held = self._cells.held(self._places, self._rows)["cell"]
        self._used = self._grouped(self._cells.closure(held))

    @property
    def rows(self) -> int:
        """How many rows were traced."""
        return len(self._rows)

    def to_polars(self) -> pl.DataFrame:
        """The source cells: `source_id`, `record_id`, `column`, and as text their `value` then."""
        parts = [pl.DataFrame(schema=_SCHEMA)]
        for source in self._makers("source"):
            frame, cells = self._cells.frame(source.id), []
            for name, rows in self._used[source.id].items():
                part = Frame({}, {name: frame.columns[name]}, frame.records).take(rows)
                texts = {
                    "record_id": record_ids(part.records[0]),
                    "value": spelled(part.data[name]),
                }
                cells.append(pl.DataFrame({"row": rows, **texts}).with_columns(column=pl.lit(name)))
            table = pl.concat(cells).with_columns(source_id=pl.lit(name_of(source)))
            parts.append(table.sort("row", maintain_order=True).select(*_SCHEMA))
        return pl.concat(parts)

    @cached_property
    def executions(self) -> list[Execution]:
        """For each function on the way: its identity, and the run, Git state and executor."""
        return [
            execution
            for each in self._makers("function")
            for execution in Outcomes(self._replay, each, _union(self._used[each.id])).executions(
                self._name(each)
            )
        ]

    @cached_property
    def deciding(self) -> list[tuple[str, str]]:
        """Source ids and columns whose cells only decide which rows meet, and in what order."""
        return self._lineage.deciding(self._snapshot)

    def to_svg(self) -> str:
        """A picture of the sources and functions on the way."""
        boxes: dict[Hashable, Box] = {}
        for each in self._makers("source", "function"):
            columns = self._used[each.id]
            rows, frame = _union(columns), self._cells.frame(each.id)
            if len(rows) == 1:
                row = frame.take(rows)
                lines = [tag_text(row)[0], *(_cell(row, name) for name in columns)]
            else:
                lines = [counted(len(rows), "row"), ", ".join(columns)]
            taken = self._lineage.arguments(each) if each.kind == "function" else []
            inputs = [maker for maker, _ in self._lineage.makers(taken) if maker in boxes]
            boxes[each.id] = Box(each.kind, [self._name(each), *lines], inputs)
        return draw(f"Trace of {self.label}", boxes)

    def __repr__(self) -> str:
        title = f"Trace of {counted(self.rows, 'row')} of {self.label!r}"
        if not self.rows:
            return "\n".join([title, *unmatched(self._cells.frame(self._snapshot.id), self._where)])
        result = {self._snapshot.id: {name: self._rows for _, name in self._places}}
        tree = list(islice(_drawn(self._branches(result), ""), _LINES + 1))
        lines = [title, *tree[:_LINES], *["… to_polars() has every cell"] * (len(tree) > _LINES)]
        lines = list(map(printable, lines))
        if self.executions:
            header = ["node", "function", "identity", "rows", "run", "executor", "git"]
            notes = [
                f"{e.node} read or wrote {', '.join(e.files[:_SIBLINGS])}"
                + (f" and {len(e.files) - _SIBLINGS:,} more" if len(e.files) > _SIBLINGS else "")
                for e in self.executions
                if e.files
            ]
            lines += ["", text_table("", header, list(map(_summary, self.executions)), notes)]
        deciding: dict[str, list[str]] = {}
        for source_id, name in self.deciding:
            deciding.setdefault(source_id, []).append(name)
        listed = "; ".join(f"{source} ({', '.join(of)})" for source, of in deciding.items())
        return "\n".join([*lines, "", printable(f"Which rows meet is decided by: {listed}")])

    def _repr_html_(self) -> str:
        return f"<div>{self.to_svg()}<pre>{html.escape(repr(self))}</pre></div>"

    def _grouped(self, cells: pl.Series) -> _Used:
        used: _Used = {}
        for snapshot, name, rows in self._cells.located(cells):
            if name in made_columns(snapshot):
                used.setdefault(snapshot.id, {})[name] = rows
        return used

    def _makers(self, *kinds: str) -> list[Snapshot]:
        upstream = self._lineage.upstream(self._snapshot.id)
        return [each for each in upstream if each.id in self._used and each.kind in kinds]

    def _name(self, snapshot: Snapshot) -> str:
        if snapshot.id == self._snapshot.id:
            return self.label
        return self._labels().get(snapshot.id) or name_of(snapshot)

    def _branches(self, used: _Used) -> list[_Branch]:
        """One branch for each of the first rows of each snapshot."""
        branches: list[_Branch] = []
        for snapshot_id, columns in used.items():
            snapshot, rows = self._replay.snapshot(snapshot_id), _union(columns)
            for at in rows.head(_SIBLINGS):
                ours = [name for name, holders in columns.items() if at in holders]
                branches.append(self._branch(snapshot, pl.Series([at], dtype=INDEX), ours))
            if (more := len(rows) - _SIBLINGS) > 0:
                branches.append((f"… {counted(more, 'more row')} of {self._name(snapshot)}", list))
        return branches

    def _branch(self, snapshot: Snapshot, at: pl.Series, columns: list[str]) -> _Branch:
        row, made = self._cells.frame(snapshot.id).take(at), set(made_columns(snapshot))
        call = (
            f" ← {name_of(snapshot)}()" if snapshot.kind == "function" and made & {*columns} else ""
        )
        values = ", ".join(_cell(row, name) for name in names(snapshot) if name in columns)

        def below() -> list[_Branch]:
            passed = [(snapshot.id, name) for name in columns if name not in made]
            links = [
                self._cells.held(passed, at),
                *([self._cells.taken(snapshot, at)] if call else []),
            ]
            return self._branches(self._grouped(self._cells.matched(pl.concat(links)["cell"])))

        return f"{self._name(snapshot)}[{printable(tag_text(row)[0], 80)}]  {values}{call}", below


def _drawn(branches: list[_Branch], indent: str) -> Iterator[str]:
    for at, (text, below) in enumerate(branches, 1):
        last = at == len(branches)
        yield f"{indent}{'└─' if last else '├─'} {text}"
        yield from _drawn(below(), indent + ("   " if last else "│  "))


def _union(columns: Mapping[str, pl.Series]) -> pl.Series:
    return pl.concat([pl.Series(dtype=INDEX), *columns.values()]).unique().sort()


def _cell(row: Frame, name: str) -> str:
    text = spelled(row.columns[name])[0]
    return f"{name} = {printable('null' if text is None else text, _WIDEST)}"


def _summary(each: Execution) -> list[object]:
    git = (each.git.get("commit") or "")[:8] + (" with changes" if each.git.get("dirty") else "")
    executor = each.executor.get("executor", "")
    return [each.node, each.function, each.identity[:8], each.rows, each.run_id, executor, git]
