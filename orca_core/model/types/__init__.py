"""Column types, and conversion between Python, Arrow, Polars and the storage form."""

from orca_core.model.types import specs as specs  # `Type.from_spec` needs it in nearly every run
from orca_core.model.types.annotations import parameter_type, register_type, type_of
from orca_core.model.types.base import Type
from orca_core.model.types.casts import cast
from orca_core.model.types.common import common_type
from orca_core.model.types.containers import list_of
from orca_core.model.types.inference import from_polars, infer_type
from orca_core.model.types.paths import map_files
from orca_core.model.types.tabular import type_of_arrow

__all__ = [
    "Type",
    "cast",
    "common_type",
    "from_polars",
    "infer_type",
    "list_of",
    "map_files",
    "parameter_type",
    "register_type",
    "type_of",
    "type_of_arrow",
]
