"""Refusing an argument of the wrong kind, before it fails somewhere that says nothing of it."""

import os
from collections.abc import Iterable, Mapping

from orca_core.engine.report import RunReport
from orca_core.errors import InputValidationError
from orca_core.functions.config import PipelineConfig
from orca_core.model.selection import Partition
from orca_core.store.catalog import RunRecord

_EXPECTED: dict[str, tuple[type | tuple[type, ...], str]] = {
    "pipeline": (str, "a pipeline's name"),
    "label": (str, "a node's label"),
    "column": (str, "one column's name"),
    "where": (Mapping, "values by column, such as {'subject': 3}"),
    "run": ((str, RunReport, RunRecord), "a run's id, or what run() returned"),
    "equivalence": (Mapping, "measures by label, such as {'fit': math.isclose}"),
    "config": (PipelineConfig, "an orca.PipelineConfig"),
    "partition": (Partition, "an orca.Partition(tag, key)"),
    "name_map": (Mapping, "new names by old (a function is applied by its `.pod`)"),
    "path": ((str, os.PathLike), "one path or URL"),
    "pattern": (str, "text, such as '{subject}/*.wav'"),
    "name": (str, "a name"),
    "source_id": (str, "a name"),
    "tag_columns": (Iterable, "column names"),
    "columns": (Iterable, "column names"),
    "schema": (Mapping, "types by column, such as {'id': str}"),
    "version": (int, "a whole number"),
    "header_row": (int, "a whole number"),
    "storage_options": (Mapping, "settings by name, such as {'AWS_REGION': 'eu-west-1'}"),
}


def check(**arguments: object) -> None:
    """Raise for the first argument that is given and is not what its name calls for."""
    for name, value in arguments.items():
        kind, wanted = _EXPECTED[name]
        if value is not None and not isinstance(value, kind):
            raise InputValidationError(f"`{name}` takes {wanted}, not {type(value).__name__}.")
