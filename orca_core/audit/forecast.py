"""The rows that a node will have, as far as they are known before the calls upstream are made."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import polars as pl

from orca_core.audit.cells import flattened
from orca_core.engine.steps.function import FunctionStep
from orca_core.engine.steps.operator import OperatorStep
from orca_core.functions.binding import Arguments
from orca_core.graph.nodes import CacheMode
from orca_core.model.frame import Frame
from orca_core.model.indexing import INDEX, positions, repeated
from orca_core.operators.filter import PolarsFilter
from orca_core.operators.kernel import Kept


@dataclass(frozen=True)
class Forecast:
    """Rows in which a value that is not known yet is a null whose cell is true."""

    frame: Frame
    exact: bool = True
    """If not, the node will have only some of these rows."""

    def unknown(self, columns: Iterable[str]) -> pl.Series:
        """For each row, whether any of these columns is, or holds, a value that is not known."""
        found = repeated(False, len(self.frame), pl.Boolean)
        for name in columns:
            if (cells := self.frame.columns[name].cells) is not None:
                items = flattened(cells.to_frame("cell").with_row_index("row"), "cell")
                found.scatter(items.filter("cell")["row"], True)
        return found


def with_unknown_outputs(
    step: FunctionStep, given: Forecast, unknown: pl.Series, known: Frame, arguments: Arguments
) -> Forecast:
    """A function's rows. `known` are those of `given` whose `arguments` were looked up."""
    own, answered = step.answers(known, arguments.keys, arguments.rejected)
    at = repeated(None, len(unknown), INDEX)
    at.scatter((~unknown).arg_true().filter(answered), positions(len(own.frame)))
    made = {
        name: replace(column, values=column.values.gather(at), cells=at.is_null())
        for name, column in own.frame.data.items()
    }
    node = step.resolved.node
    frame = replace(given.frame, data={**(given.frame.data if node.keeps_input else {}), **made})
    return Forecast(frame, given.exact and not (node.config.on_error == "skip" and at.has_nulls()))


def through_operator(step: OperatorStep, given: Sequence[Forecast]) -> Forecast | None:
    """An operator's rows; None if not even their number has a bound."""
    node, frames = step.resolved.node, [each.frame for each in given]
    kernel, loose = node.kernel, [not each.exact for each in given]
    if kernel.kept is Kept.ROWS or node.cache_mode is CacheMode.REPLAY:
        return None
    reads = kernel.reads(*frames)
    undecided = [
        each.unknown(name for side, name in reads if side == at) for at, each in enumerate(given)
    ]
    open_question = any(rows.any() for rows in undecided)
    if not open_question and (not any(loose) or kernel.is_local(None, loose)):
        return Forecast(step.apply(frames)[0], not any(loose))
    if isinstance(kernel, PolarsFilter) and kernel.is_local(None, loose):
        passed, _ = step.apply([frames[0].filter(~undecided[0])])
        keep = undecided[0].clone().scatter(frames[0].positions_of(passed), True)
        return Forecast(frames[0].filter(keep), exact=False)
    if kernel.keeps_order:  # a filter or a semi-join, which may keep every row
        return Forecast(frames[0], exact=False)
    if open_question:
        return None
    groups, _ = step.apply(frames)  # any of them may lose members
    unsure = repeated(True, len(groups), pl.Boolean)
    data = {name: replace(column, cells=unsure) for name, column in groups.data.items()}
    scalar_tags = all(column.type.scalar for column in groups.tags.values())
    return Forecast(replace(groups, data=data), exact=False) if scalar_tags else None
