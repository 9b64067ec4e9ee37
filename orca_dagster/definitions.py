"""Everything that Dagster needs for a pipeline, in one call."""

from typing import Unpack

import dagster as dg

import orca_core as orca
from orca_dagster.address import IO_MANAGER_KEY
from orca_dagster.assets import assets_of
from orca_dagster.automation import schedule
from orca_dagster.io_manager import orca_io_manager
from orca_dagster.jobs import audit_jobs, materialise_job, verify_job
from orca_dagster.layout import AssetOptions, Layout
from orca_dagster.resource import RESOURCE_KEY, OrcaResource
from orca_dagster.sensor import change_sensor

# `Definitions.merge` takes a resource twice only if it is the same object.
_DEFAULT_RESOURCE = OrcaResource()


def build_definitions(
    pipeline: orca.Pipeline,
    *,
    resource: OrcaResource | None = None,
    cron_schedule: str | None = None,
    automate: bool = False,
    **options: Unpack[AssetOptions],
) -> dg.Definitions:
    """A pipeline's assets, checks, jobs, sensor and resources, and a schedule if one is asked for.

    With `automate`, the sensor and the schedule start switched on. Join the result to other
    definitions with `Definitions.merge`; pipelines that are joined share one `resource`.
    """
    layout = Layout(pipeline, **options)
    job, status = materialise_job(layout), "RUNNING" if automate else "STOPPED"
    return dg.Definitions(
        assets=assets_of(layout),
        jobs=[job, verify_job(layout), *audit_jobs(layout)],
        sensors=[change_sensor(layout, job, dg.DefaultSensorStatus[status])],
        schedules=[schedule(layout, job, cron_schedule, dg.DefaultScheduleStatus[status])]
        if cron_schedule
        else [],
        resources={RESOURCE_KEY: resource or _DEFAULT_RESOURCE, IO_MANAGER_KEY: orca_io_manager},
    )
