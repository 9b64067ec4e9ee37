"""The resource `orca`: which store a run uses, and how much it computes."""

from typing import Any

import dagster as dg
from pydantic import Field

import orca_core as orca

RESOURCE_KEY = "orca"


class OrcaResource(dg.ConfigurableResource["OrcaResource"]):
    """Settings for all pipelines in a run. Text takes `EnvVar`, and run config overrides all."""

    store: str | None = Field(
        default=None, description="A path or URL, in place of the pipelines' own."
    )
    storage_options: dict[str, str] | None = Field(
        default=None, description="Settings for that object store. Give secrets as EnvVar."
    )
    limit: int | None = Field(
        default=None, description="A trial: functions take only this many rows."
    )
    where: dict[str, Any] | None = Field(
        default=None, description="A trial: functions take only the rows with these tags."
    )
    workers: int | None = Field(default=None, description="Call functions in this many processes.")
    url_prefix: str = Field(
        default="", description="The path under which the UI is served, for links."
    )

    def override(self) -> orca.Store | None:
        """The store that stands in for the pipelines' own, if any."""
        if self.store is None:
            return None
        return orca.Store(self.store, storage_options=self.storage_options)
