"""A node's published rows as the start of another pipeline."""

from orca_core.engine.runner import PersistentTracker
from orca_core.errors import InputValidationError
from orca_core.graph.nodes import DerivedNode
from orca_core.graph.slots import Slot
from orca_core.graph.tracker import TRACKER_MANAGER
from orca_core.model.locations import Location
from orca_core.store.derived import derived_folder
from orca_core.store.store import Store, as_store
from orca_core.stream import Stream


class DerivedSource(Stream):
    """The rows that `origin` last published: a stream, or the names of a pipeline and its node.

    It never runs an origin in another pipeline. Given by name, the origin is looked for in `store`,
    or else in the store of the pipeline that uses it.
    """

    def __init__(
        self,
        origin: Stream | tuple[str, str],
        *,
        source_id: str | None = None,
        label: str | None = None,
        store: Store | Location | None = None,
    ) -> None:
        slot, place = None, None if store is None else as_store(store).place
        match origin:
            case Stream():
                slot, names = origin._slot, (origin._slot.node.pipeline, origin.label)
                home = slot.tracker
                place = home.store.place if isinstance(home, PersistentTracker) else None
            case (str(), str()):
                names = origin[0], origin[1]
            case _:
                raise InputValidationError(
                    "DerivedSource takes a stream, or two names such as ('lab', 'scores'), not "
                    f"{type(origin).__name__}."
                )
        source_id = source_id or f"{names[1]}_source"
        node = DerivedNode(label=label or "", source_id=source_id, origin=names, place=place)
        super().__init__(TRACKER_MANAGER.declare(Slot(node, origin=slot)))

    @property
    def source_id(self) -> str:
        """The name in provenance tokens."""
        return self._slot.node.stable_id() or ""

    @property
    def table_path(self) -> str:
        """The path or URL of the plain Delta table that a run writes the rows to."""
        if not isinstance(home := self._slot.tracker, PersistentTracker):
            raise InputValidationError(f"{self.label!r} is in no pipeline, so it has no table.")
        return home.store.bucket.location(derived_folder(home.name, self.source_id))
