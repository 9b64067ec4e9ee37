"""A single `(Tag, Data)` pair as a chunk."""

from orca_core.model.datagrams import Data, Tag
from orca_core.model.frame import Column, Frame
from orca_core.model.records import source_frame


def frame_of(tag: Tag, data: Data, position: int = 0) -> Frame:
    """One row. If it has no tags, `position` is its tag."""
    columns = {
        name: Column(type_, type_.from_python([row[name]]))
        for row in (tag, data)
        for name, type_ in row.schema().types.items()
    }
    return source_frame(columns, list(tag), "channel", first_position=position)
