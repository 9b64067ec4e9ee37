"""Loading a node's rows into ordinary assets."""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg
import polars as pl
import pyarrow as pa

import orca_core as orca
from orca_dagster.address import (
    IO_MANAGER_KEY,
    LABEL,
    PIPELINE,
    STORE,
    address_of,
    last_recorded,
    snapshot_in,
)
from orca_dagster.resource import RESOURCE_KEY


class OrcaIOManager(dg.IOManager):
    """Records where a step's rows are, and loads them as the type that an input is annotated with.

    Rows are stored once, under the node's pipeline hash, and a snapshot says which of them a
    materialisation has. An input gets the snapshot of the asset's latest materialisation, or if
    this store has had none, what the node last published. `store` stands in for the stores that
    the pipelines were declared with.
    """

    def __init__(self, store: orca.Store | None = None) -> None:
        self._store = store

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        if not isinstance(obj, orca.Published):
            raise orca.InputValidationError(
                f"{IO_MANAGER_KEY} stores only the nodes of pipelines, not {type(obj).__name__}. "
                "Give this asset another IO manager."
            )
        context.add_output_metadata(address_of(obj))

    def load_input(self, context: dg.InputContext) -> Any:
        partitions = context.asset_partition_keys if context.has_asset_partitions else None
        value = _as_type(self._rows(context, partitions or None), context.dagster_type.typing_type)
        return value if partitions is None or partitions else value[:0]

    def _rows(self, context: dg.InputContext, partitions: Sequence[str] | None) -> orca.Published:
        key, upstream, instance = context.asset_key, context.upstream_output, _instance(context)
        recorded = last_recorded(instance, key, partitions) if instance else {}
        # An asset of another code location has no metadata here, but its materialisations do.
        declared: Mapping[str, Any] = upstream.definition_metadata if upstream else {}
        pipeline, label = declared.get(PIPELINE, key.path[0]), declared.get(LABEL, key.path[-1])
        used = next((str(each[STORE].value) for each in recorded.values()), None)
        store = self._store or (declared[STORE].store if STORE in declared else orca.Store(used))
        found = {p: at for p, each in recorded.items() if (at := snapshot_in(store, key, each))}
        if partitions and not _are_all(partitions, context, instance):
            ids = [
                found.get(each) or orca.Published.at(store, pipeline, label, each).snapshot
                for each in partitions
            ]
        elif None in found or (partitions and found and len(found) == len(recorded)):
            ids = [*found.values()]
        else:
            return orca.Published.at(store, pipeline, label, None)
        return orca.Published.of_partitions(store, label, ids)


@dg.io_manager(required_resource_keys={RESOURCE_KEY})
def orca_io_manager(context: dg.InitResourceContext) -> OrcaIOManager:
    """An `OrcaIOManager` on the store of the resource `orca`."""
    return OrcaIOManager(getattr(context.resources, RESOURCE_KEY).override())


def _instance(context: dg.InputContext) -> dg.DagsterInstance | None:
    try:
        return context.instance
    except dg.DagsterInvariantViolationError:  # `Definitions.load_asset_value` may have none
        return None


def _are_all(
    partitions: Sequence[str], context: dg.InputContext, instance: dg.DagsterInstance | None
) -> bool:
    """An input of all partitions takes those that there are so far."""
    return (
        1 < len(partitions) == len(context.asset_partitions_def.get_partition_keys(None, instance))
    )


def _as_type(rows: orca.Published, wanted: Any) -> Any:
    if wanted in (pl.DataFrame, Any):
        return rows.to_polars()
    if wanted is pl.LazyFrame:
        return rows.to_lazy()
    if wanted is pa.Table:
        return rows.as_table()
    if getattr(wanted, "__module__", "").startswith("pandas"):
        return rows.as_table().to_pandas()
    raise orca.UnsupportedTypeError(
        f"A node cannot be loaded as {wanted}. Annotate the input as polars.DataFrame, "
        "polars.LazyFrame, pyarrow.Table or pandas.DataFrame."
    )
