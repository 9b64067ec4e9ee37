"""Where calls run. No executor is part of any identity."""

from orca_core.engine.executors.base import DataFunctionExecutor, Deliver, Session
from orca_core.engine.executors.local import LocalExecutor, ThreadExecutor
from orca_core.engine.executors.processes import ProcessExecutor
from orca_core.engine.executors.ray import RayExecutor

__all__ = [
    "DataFunctionExecutor",
    "Deliver",
    "LocalExecutor",
    "ProcessExecutor",
    "RayExecutor",
    "Session",
    "ThreadExecutor",
]
