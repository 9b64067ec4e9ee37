"""Which snapshots of its inputs a step runs on."""

from functools import cached_property

import dagster as dg

import orca_core as orca
from orca_dagster.address import last_recorded, snapshot_in
from orca_dagster.layout import Layout


class Inputs:
    """The inputs of one node in one run."""

    def __init__(
        self,
        context: dg.AssetExecutionContext,
        layout: Layout,
        label: str,
        store: orca.Store,
        partition: str | None,
    ) -> None:
        self._context, self._layout, self._store = context, layout, store
        self._node, self._partition = layout.nodes[label], partition
        self._parents = layout.parents(self._node)
        self.shared = bool(layout.partitioned and self._node.inputs) and partition is None
        """Whether runs for several partitions may run the node at once."""

    @cached_property
    def pinned(self) -> dict[str, str]:
        """By name, the snapshots of the materialisations that Dagster records as the inputs.

        An input that is left out is read as it was last published. So are all of a shared node,
        which must not lag behind another partition's run.
        """
        parents = () if self.shared else self._parents.items()
        found = {self._name(node): self._materialised(key, node) for key, node in parents}
        return {name: snapshot for name, snapshot in found.items() if snapshot}

    def snapshots(self) -> dict[str, dg.AssetKey]:
        """The asset of each snapshot that the node would run on now."""
        found = {}
        for key, node in self._parents.items():
            if snapshot := self.pinned.get(self._name(node)):
                found[snapshot] = key
            elif rows := self.published(node):
                found[rows.snapshot] = key
        return found

    def behind(self, rows: orca.Published) -> dict[str, dg.AssetKey]:
        """The asset of each snapshot that `rows` were made from."""
        if len(self._parents) != 1:
            return self.snapshots()
        (key,) = self._parents
        return {at: key for origins in rows.column_lineage().values() for at, _ in origins}

    def published(self, node: orca.Node) -> orca.Published | None:
        """What a node last published, as far as this step sees it, unless it has not run yet."""
        try:
            return orca.Published.at(self._store, node.pipeline or "", node.label, self._part(node))
        except orca.NotFoundError:
            return None

    def _materialised(self, key: dg.AssetKey, node: orca.Node) -> str | None:
        step = self._context.get_step_execution_context()
        if not (taken := step.maybe_fetch_and_get_input_asset_version_info(key)):
            return None
        # Dagster has fetched the data version already, and a query costs as much as a node.
        rows = self.published(node)
        if rows and taken.data_version == dg.DataVersion(rows.data_version):
            return rows.snapshot
        part = self._part(node)
        recorded = last_recorded(self._context.instance, key, None if part is None else [part])
        return snapshot_in(self._store, key, recorded.get(part))

    def _part(self, node: orca.Node) -> str | None:
        own = node.pipeline == self._node.pipeline and node.label in self._layout.partitioned
        return self._partition if own else None

    def _name(self, node: orca.Node) -> str:
        own = node.pipeline == self._node.pipeline
        return node.label if own else f"{node.pipeline}/{node.label}"
