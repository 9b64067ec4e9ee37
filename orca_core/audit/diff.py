"""What differs between two runs, and why."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from orca_core.audit.causes import Causes
from orca_core.audit.cells import Cells
from orca_core.audit.changes import Change, changes
from orca_core.audit.lineage import Lineage, made_columns, name_of
from orca_core.audit.text import spelled, tag_text
from orca_core.errors import NotFoundError, choices
from orca_core.model.display import Table, Tabular, printable
from orca_core.model.frame import Frame
from orca_core.model.indexing import repeated
from orca_core.store.snapshots import Snapshot

_SCHEMA = dict.fromkeys(["node", "change", "tags", "column", "before", "after"], pl.String)


@dataclass(frozen=True)
class NodeDiff:
    """How many rows of one node differ. Rows are paired by their tags."""

    added: int = 0
    removed: int = 0
    changed: int = 0


class Diff(Tabular):
    """The rows that were added, removed and changed between two runs. It is true if any were."""

    def __init__(
        self,
        lineage: Lineage,
        runs: tuple[str, str],
        before: Mapping[str, Snapshot],
        after: Mapping[str, Snapshot],
    ) -> None:
        self.runs, before = runs, _relabelled(lineage, before, after)
        self.nodes: dict[str, NodeDiff] = {}
        """The nodes that both runs have rows of."""
        self._unpaired = {label: runs[label in after] for label in sorted(before.keys() ^ after)}
        self._changes: list[tuple[str, Frame, Frame, Change, pl.Series]] = []
        self._routers = {n for n, each in after.items() if not made_columns(lineage.parts(each)[0])}
        cells = Cells(lineage)
        causes = Causes(cells)
        for label in (label for label in after if label in before):
            old, new = before[label], after[label]
            self.nodes[label] = NodeDiff()
            if old.id == new.id:
                continue
            causes.note(label, old, new)
            frames = cells.frame(old.id), cells.frame(new.id)
            found = changes(*frames)
            self._changes += [
                (label, *frames, c, causes.explain(label, old, new, c)) for c in found
            ]
            edited = [c.after for c in found if c.column is not None and c.after is not None]
            self.nodes[label] = NodeDiff(
                **{c.kind: len(c) for c in found if c.column is None},
                changed=pl.concat(edited).n_unique() if edited else 0,
            )

    def __bool__(self) -> bool:
        return bool(self._changes)

    def to_polars(self, label: str | None = None, *, limit: int | None = None) -> pl.DataFrame:
        """One row for each added row, removed row and changed cell, of one node or of all.

        Its columns are `node`, `change`, `tags`, `column`, `before`, `after` and `causes`.
        `limit` takes only so many of each kind of change in each node.
        """
        if label is not None and label not in self.nodes:
            raise NotFoundError(f"The runs share no node {label!r}. {choices(label, self.nodes)}")
        parts = [pl.DataFrame(schema={**_SCHEMA, "causes": pl.List(pl.String)})]
        for node, old, new, change, causes in self._changes:
            if label in (None, node):
                before, after = _rows(old, change.before, limit), _rows(new, change.after, limit)
                shown = before if after is None else after
                assert shown is not None
                table = tag_text(shown).to_frame("tags")
                table = table.with_columns(
                    node=pl.lit(node),
                    change=pl.lit(change.kind),
                    column=pl.lit(change.column, pl.String),
                    before=_values(before, change.column, len(table)),
                    after=_values(after, change.column, len(table)),
                    causes=causes[:limit],
                )
                parts.append(table.select(parts[0].columns))
        return pl.concat(parts)

    def _table(self) -> Table:
        rows = [[label, *vars(node).values()] for label, node in self.nodes.items()]
        examples = self.to_polars(limit=1).unique("node", keep="last", maintain_order=True)
        made = [each for each in examples.to_dicts() if each["node"] not in self._routers]
        notes = [line for each in made or examples.to_dicts() for line in _example(each)]
        notes += [f"{label}: only in run {run}" for label, run in self._unpaired.items()]
        title = f"From run {self.runs[0]} to run {self.runs[1]}"
        return title, ["node", "added", "removed", "changed"], rows, notes


def _relabelled(
    lineage: Lineage, before: Mapping[str, Snapshot], after: Mapping[str, Snapshot]
) -> dict[str, Snapshot]:
    """`before`, in which a node has the label of the one that took its place among some inputs."""

    def lone_inputs(
        label: str, own: Mapping[str, Snapshot], other: Mapping[str, Snapshot]
    ) -> list[tuple[str, str, str]]:
        inputs = set(lineage.parts(own[label])[-1].inputs)
        return sorted(
            (last.kind, name_of(last), name)
            for name in own.keys() - other.keys()
            if not inputs.isdisjoint([own[name].id, (last := lineage.parts(own[name])[-1]).id])
        )

    found = dict(before)
    for label in filter(found.__contains__, reversed(list(after))):
        olds, news = lone_inputs(label, found, after), lone_inputs(label, after, found)
        for old, new in zip(olds, news, strict=False):
            if old[:2] == new[:2] or old[0] == new[0] == "function":
                found[new[2]] = found.pop(old[2])
    return found


def _rows(frame: Frame, rows: pl.Series | None, limit: int | None) -> Frame | None:
    return None if rows is None else frame.take(rows[:limit])


def _values(rows: Frame | None, column: str | None, count: int) -> pl.Series:
    if rows is None or column is None or column not in rows.data:
        return repeated(None, count, pl.String)
    return spelled(rows.data[column])


def _example(change: Mapping[str, Any]) -> list[str]:
    column, causes = change["column"], change["causes"]
    before, after = (printable(change[side] or "null", 24) for side in ("before", "after"))
    # An edited file keeps its path, and long values may differ only in what is cut off.
    values = "changed" if before == after else f"{before} → {after}"
    what = change["change"] if column is None else f"{column}: {values}"
    return [
        f"{change['node']}[{printable(change['tags'], 80)}]  {what}",
        f"  because {causes[0]}{', and more' if len(causes) > 1 else ''}",
    ]
