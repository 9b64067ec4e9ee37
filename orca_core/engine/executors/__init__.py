"""Where calls run. No executor is part of any identity."""

from orca_core.engine.executors.base import DataFunctionExecutor
from orca_core.engine.executors.local import LocalExecutor, ThreadExecutor
from orca_core.engine.executors.processes import ProcessExecutor
from orca_core.engine.executors.ray import RayExecutor
from orca_core.engine.executors.session import Session

__all__ = [
    "DataFunctionExecutor",
    "LocalExecutor",
    "ProcessExecutor",
    "RayExecutor",
    "Session",
    "ThreadExecutor",
]
