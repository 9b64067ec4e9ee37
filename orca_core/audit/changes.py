"""Pairing the rows of two states of one node."""

from dataclasses import dataclass

import polars as pl

from orca_core.hashing.columns import digest_rows
from orca_core.model.frame import Frame
from orca_core.model.indexing import differs, locate, positions, repeated
from orca_core.model.records import copy_numbers


@dataclass(frozen=True)
class Change:
    """Rows that were added or removed, or that changed in one column."""

    kind: str
    column: str | None
    before: pl.Series | None
    """Positions in the earlier state. Those of changed rows are aligned with `after`."""
    after: pl.Series | None

    def __len__(self) -> int:
        return max(len(rows) for rows in (self.before, self.after) if rows is not None)


def changes(old: Frame, new: Frame) -> list[Change]:
    """Equal rows pair off first, then those with equal tags. The rest were added or removed."""
    gone, come = _unsettled(old, new)
    _, _, left, right = _paired(old.take(gone).row_digests(), new.take(come).row_digests())
    gone, come = gone.gather(left), come.gather(right)
    before, after, removed, added = _paired(
        _digests(old.take(gone), sorted(old.tags)), _digests(new.take(come), sorted(new.tags))
    )
    before, after = gone.gather(before), come.gather(after)
    found = [
        Change("added", None, None, come.gather(added)),
        Change("removed", None, gone.gather(removed), None),
    ]
    old, new = old.take(before), new.take(after)
    for name in {**old.data, **new.data}:
        edited = _digests(old, [name]) != _digests(new, [name])
        found.append(Change("changed", name, before.filter(edited), after.filter(edited)))
    return [change for change in found if len(change)]


def _unsettled(old: Frame, new: Frame) -> tuple[pl.Series, pl.Series]:
    """The rows of each that the other lacks at the same position. Only they need hashing."""
    shared = min(len(old), len(new)) if old.header() == new.header() else 0
    before, after = (
        pl.DataFrame({name: column.values[:shared] for name, column in sorted(columns.items())})
        for columns in (old.columns, new.columns)
    )
    moved = (
        differs(before, after).arg_true() if before.schema == after.schema else positions(shared)
    )
    gone, come = (pl.concat([moved, positions(len(frame))[shared:]]) for frame in (old, new))
    return gone, come


def _digests(frame: Frame, names: list[str]) -> pl.Series:
    columns = {name: frame.columns[name] for name in names if name in frame.columns}
    if not columns:
        return repeated(0, len(frame), pl.UInt128)
    return Frame({}, columns, frame.records).row_digests()


def _paired(old: pl.Series, new: pl.Series) -> tuple[pl.Series, pl.Series, pl.Series, pl.Series]:
    """The positions of pairs of equal keys in each, then of the keys left over in each."""
    if old.n_unique() < len(old) or new.n_unique() < len(new):
        old, new = (digest_rows([keys, copy_numbers([keys])], None) for keys in (old, new))
    at = locate(new, old)
    left = repeated(True, len(old), pl.Boolean).scatter(at.drop_nulls(), False)
    return at.drop_nulls(), at.is_not_null().arg_true(), left.arg_true(), at.is_null().arg_true()
