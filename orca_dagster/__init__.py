"""Pipelines of `orca_core` as Dagster assets. docs/dagster.md is the guide."""

from orca_dagster.assets import orca_assets
from orca_dagster.automation import on_change
from orca_dagster.component import OrcaPipelineComponent
from orca_dagster.definitions import build_definitions
from orca_dagster.io_manager import OrcaIOManager, orca_io_manager
from orca_dagster.resource import OrcaResource
from orca_dagster.translator import OrcaTranslator

__all__ = [
    "OrcaIOManager",
    "OrcaPipelineComponent",
    "OrcaResource",
    "OrcaTranslator",
    "build_definitions",
    "on_change",
    "orca_assets",
    "orca_io_manager",
]
