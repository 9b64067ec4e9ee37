"""Sources by id, so that a provenance token can be followed to its value."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from orca_core.errors import InputValidationError, NotFoundError, choices
from orca_core.model.records import parse_token, record_ids
from orca_core.sources.derived import DerivedSource
from orca_core.sources.root import RootSource

Source = RootSource | DerivedSource


class SourceRegistry(Mapping[str, Source]):
    """Sources under their ids. `Pipeline.sources` is the registry of a pipeline's own."""

    def __init__(self, sources: Iterable[Source] = ()) -> None:
        self._sources: dict[str, Source] = {}
        for source in sources:
            self.register(source)

    def register(self, source: Source) -> None:
        """Add a source. Another one under the same id is an error."""
        if self._sources.setdefault(source.source_id, source)._slot is not source._slot:
            raise InputValidationError(f"Another source has the id {source.source_id!r}.")

    def resolve(self, token: str) -> Any:
        """The value that a source-info token names, as the source has it now."""
        source_id, record_id, column = parse_token(token)
        if source_id not in self:
            raise NotFoundError(f"No source has the id {source_id!r}. {choices(source_id, self)}")
        frame = self[source_id]._frame()
        frame = frame.filter(record_ids(frame.records[0]) == record_id)
        if not len(frame):
            raise NotFoundError(f"The source {source_id!r} has no record {record_id!r}.")
        return frame.column(column).to_python()[0]

    def __getitem__(self, source_id: str) -> Source:
        return self._sources[source_id]

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)

    def __repr__(self) -> str:
        return f"SourceRegistry({list(self)})"
