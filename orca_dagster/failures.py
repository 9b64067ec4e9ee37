"""Errors on their way into Dagster's event log."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

import orca_core as orca


@contextmanager
def reported() -> Iterator[None]:
    """Fail the step with a mistake's message or another error's traceback, without secrets."""
    try:
        yield
    except orca.OrcaError as error:
        raise dg.Failure(orca.redact(str(error))) from None
    except Exception:
        raise dg.Failure(orca.redact(traceback.format_exc())) from None
