"""The kernel that keeps the rows that satisfy Polars predicates."""

import io
import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import polars as pl

from orca_core.errors import InputValidationError, choices
from orca_core.hashing.values import hex_of
from orca_core.model.frame import Frame
from orca_core.model.locations import first_line
from orca_core.model.selection import listed, matches
from orca_core.operators.kernel import Kept, Kernel


class PolarsFilter(Kernel):
    kept = Kept.RECORDS
    keeps_order = True

    def __init__(
        self,
        predicates: pl.Expr | Iterable[pl.Expr] = (),
        constraints: Mapping[str, object] | None = None,
    ) -> None:
        self.predicates = (predicates,) if isinstance(predicates, pl.Expr) else tuple(predicates)
        self.constraints = dict(constraints or {})
        if not all(isinstance(predicate, pl.Expr) for predicate in self.predicates):
            raise InputValidationError(
                "A filter takes Polars expressions, such as pl.col('x') > 0."
            )

    @cached_property
    def _trees(self) -> list[str]:
        return [_canonical(predicate) for predicate in self.predicates]

    def settings(self) -> dict[str, Any]:
        # Only a digest is stored: a literal may be a secret.
        values = {name: sorted(map(repr, listed(v))) for name, v in self.constraints.items()}
        return {"predicate": hex_of(self._trees, values)}

    def is_volatile(self) -> bool:
        return any('"callback"' in tree for tree in self._trees)

    def is_local(self, tag: str | None, restricted: Sequence[bool]) -> bool:
        return all(predicate.meta.is_row_separable() for predicate in self.predicates)

    def reads(self, *inputs: Frame) -> list[tuple[int, str]]:
        if any('{"Selector":' in tree for tree in self._trees):
            return [(0, name) for name in inputs[0].columns]
        return [(0, name) for name in self.names_used()]

    def names_used(self) -> Iterable[str]:
        names = [name for predicate in self.predicates for name in predicate.meta.root_names()]
        return dict.fromkeys([*names, *self.constraints])

    def apply(self, *inputs: Frame) -> Frame:
        (frame,) = inputs
        keep = matches(frame, self.constraints)
        if not self.predicates:
            return frame.filter(keep)
        columns = {name: frame.column(name).loaded() for _, name in self.reads(frame)}
        table = pl.DataFrame({n: c.type.to_polars(c.values) for n, c in columns.items()})
        try:
            verdicts = [table.select(predicate) for predicate in self.predicates]
        except pl.exceptions.ColumnNotFoundError as error:
            raise InputValidationError(
                f"{first_line(error)} {choices('', frame.columns)}"
            ) from None
        except pl.exceptions.PolarsError as error:
            raise InputValidationError(f"The filter failed: {first_line(error)}") from error
        for verdict in (series for table in verdicts for series in table):
            if verdict.dtype != pl.Boolean:
                raise InputValidationError(f"A filter must give booleans, not {verdict.dtype}.")
            if len(verdict) not in (1, len(frame)):
                raise InputValidationError(
                    f"A filter must give one boolean for each of its {len(frame)} rows, "
                    f"not {len(verdict)}."
                )
            keep = keep & verdict
        return frame.filter(keep)


def _canonical(predicate: pl.Expr) -> str:
    """The expression as text that is equal in every process."""

    def visit(node: dict[str, Any]) -> dict[str, Any]:
        if "AnonymousFunction" in node:
            return {"callback": node["AnonymousFunction"]["input"]}
        function = node.get("function")
        test = function.get("Boolean") if isinstance(function, dict) else None
        if isinstance(test, dict) and "IsIn" in test and "Literal" in node["input"][1]:
            # Members of a Python set come in a different order in each process.
            text = io.StringIO(json.dumps(node["input"][1]))
            members = pl.select(pl.Expr.deserialize(text, format="json")).to_series().explode()
            node["input"][1] = [str(members.dtype), sorted(map(repr, members.to_physical()))]
        return node

    return json.dumps(json.loads(predicate.meta.serialize(format="json"), object_hook=visit))
