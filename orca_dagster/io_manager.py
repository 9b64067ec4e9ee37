"""Loading a node's rows into ordinary assets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import dagster as dg
import polars as pl
import pyarrow as pa

import orca_core as orca
from orca_dagster.resource import RESOURCE_KEY

IO_MANAGER_KEY = "orca_io_manager"
STORE, PIPELINE, LABEL = "orca/store", "orca/pipeline", "orca/label"
PIPELINE_HASH, SNAPSHOT = "orca/pipeline_hash", "orca/snapshot"


@dataclass(frozen=True)
class _DeclaredStore:
    """Carries a store to the IO manager. The UI gets only its path, and never its options."""

    store: orca.Store

    def __fspath__(self) -> str:
        return self.store.url


def address_metadata(pipeline: orca.Pipeline, label: str) -> dict[str, object]:
    """What leads from an asset's definition to the IO manager, and from there to the rows."""
    address = {PIPELINE: pipeline.name, LABEL: label, STORE: _DeclaredStore(pipeline.store)}
    return {"dagster/io_manager_key": IO_MANAGER_KEY, **address}


class OrcaIOManager(dg.IOManager):
    """Records where a step's rows are, and loads them as the type that an input is annotated with.

    Rows are stored once, under the node's pipeline hash, and a snapshot says which of them the
    node has. `store` stands in for the stores that the pipelines were declared with.
    """

    def __init__(self, store: orca.Store | None = None) -> None:
        self._store = store

    def handle_output(self, context: dg.OutputContext, obj: object) -> None:
        if not isinstance(obj, orca.Published):
            raise orca.InputValidationError(
                f"{IO_MANAGER_KEY} stores only the nodes of pipelines, not {type(obj).__name__}. "
                "Give this asset another IO manager."
            )
        address = {PIPELINE_HASH: obj.pipeline_hash.to_hex(), SNAPSHOT: obj.snapshot}
        context.add_output_metadata(address)

    def load_input(self, context: dg.InputContext) -> Any:
        upstream = context.upstream_output
        declared: Mapping[str, Any] = upstream.definition_metadata if upstream else {}
        # An asset of another code location has no metadata here, and goes by its default key.
        path = context.asset_key.path
        pipeline, label = declared.get(PIPELINE, path[0]), declared.get(LABEL, path[-1])
        store = self._store or (declared[STORE].store if STORE in declared else orca.Store())
        parts = [orca.Published.at(store, pipeline, label, key) for key in _partitions(context)]
        return _as_type(parts, context.dagster_type.typing_type)


@dg.io_manager(required_resource_keys={RESOURCE_KEY})
def orca_io_manager(context: dg.InitResourceContext) -> OrcaIOManager:
    """An `OrcaIOManager` on the store of the resource `orca`."""
    return OrcaIOManager(getattr(context.resources, RESOURCE_KEY).override())


def _partitions(context: dg.InputContext) -> list[str | None]:
    """The partitions to load. None is all that are published, in canonical order."""
    if not context.has_asset_partitions:
        return [None]
    keys = context.asset_partition_keys
    if len(keys) == 1:
        return [*keys]
    every = context.asset_partitions_def.get_partition_keys(None, context.instance)
    return [*keys] if 0 < len(keys) < len(every) else [None]


def _as_type(parts: list[orca.Published], wanted: Any) -> Any:
    if wanted is pa.Table:
        return pa.concat_tables(part.as_table() for part in parts)
    if getattr(wanted, "__module__", "").startswith("pandas"):
        return _as_type(parts, pa.Table).to_pandas()
    if wanted in (pl.DataFrame, Any):
        return pl.concat(part.to_polars() for part in parts)
    if wanted is pl.LazyFrame:
        return _as_type(parts, pl.DataFrame).lazy()
    raise orca.UnsupportedTypeError(
        f"A node cannot be loaded as {wanted}. Annotate the input as polars.DataFrame, "
        "polars.LazyFrame, pyarrow.Table or pandas.DataFrame."
    )
