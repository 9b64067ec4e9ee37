"""A pipeline in `defs.yaml`."""

from dataclasses import dataclass, field
from functools import cache
from pkgutil import resolve_name
from typing import Any

import dagster as dg

import orca_core as orca
from orca_dagster.definitions import build_definitions
from orca_dagster.layout import AssetOptions
from orca_dagster.resource import OrcaResource
from orca_dagster.translator import OrcaTranslator


@dataclass
class Partitions(dg.Resolvable):
    """A tag, and the `module:name` of the partitions that its values fall in."""

    tag: str
    definition: str


@dataclass
class OrcaPipelineComponent(dg.Component, dg.Resolvable):
    """An OrcaPod pipeline as assets, with its checks, jobs and sensor.

    `pipeline` and `translator` are `module:name` of the object, or of a callable that makes it.
    `inputs` and `producers` give asset keys as `prefix/name`. See `build_definitions` for the rest.
    """

    pipeline: str
    store: str | None = None
    translator: str | None = None
    partitions: Partitions | None = None
    inputs: dict[str, str] = field(default_factory=dict)
    producers: dict[str, str] = field(default_factory=dict)
    cron_schedule: str | None = None
    automate: bool = False

    def build_defs(self, context: dg.ComponentLoadContext) -> dg.Definitions:
        """The definitions of the pipeline that the attributes name."""
        options = AssetOptions(inputs=self.inputs, producers=self.producers)
        if self.translator:
            options["translator"] = _load(self.translator, OrcaTranslator)
        if self.partitions:
            definition = _load(self.partitions.definition, dg.PartitionsDefinition)
            options["partitions"] = self.partitions.tag, definition
        return build_definitions(
            _load(self.pipeline, orca.Pipeline),
            resource=_resource(self.store) if self.store else None,
            cron_schedule=self.cron_schedule,
            automate=self.automate,
            **options,
        )


@cache
def _resource(store: str) -> OrcaResource:
    """One object for each store, so that components which name the same one can be merged."""
    return OrcaResource(store=store)


def _load(name: str, kind: type) -> Any:
    found = resolve_name(name)
    found = found() if callable(found) else found
    if not isinstance(found, kind):
        raise orca.InputValidationError(
            f"{name} gives {type(found).__name__}, where a {kind.__name__} is needed."
        )
    return found
