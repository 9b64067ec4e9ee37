"""Calls as tasks on a Ray cluster."""

import threading
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

from orca_core.engine.executors.remote import (
    REPORT_EVERY,
    RemoteExecutor,
    RemoteSession,
    Report,
    Signal,
    serve,
)
from orca_core.engine.executors.session import Session
from orca_core.engine.job import Job, Work, WorkerLost
from orca_core.errors import InputValidationError, OrcaError
from orca_core.model.locations import first_line


class RayExecutor(RemoteExecutor):
    """Calls on Ray: the cluster already joined, or else the one at `address` or a new local one.

    Each call gets `num_cpus`, `num_gpus` and custom `resources`. `init` goes to `ray.init`.
    """

    executor_type_id = "ray.v0"

    def __init__(
        self,
        address: str | None = None,
        *,
        num_cpus: float = 1,
        num_gpus: float = 0,
        resources: Mapping[str, float] | None = None,
        init: Mapping[str, Any] | None = None,
    ) -> None:
        self.address, self.init = address, dict(init or {})
        self.options = {
            "num_cpus": num_cpus,
            "num_gpus": num_gpus,
            "resources": {**(resources or {})},
        }
        needs = {"CPU": num_cpus, "GPU": num_gpus, **(resources or {})}
        for name, amount in needs.items():
            if not isinstance(amount, int | float) or amount < 0:
                raise InputValidationError(f"A call cannot need {amount!r} {name}. Give 0 or more.")
        self.needs = {name: amount for name, amount in needs.items() if amount}

    def get_execution_data(self) -> dict[str, Any]:
        return {**super().get_execution_data(), "resources": self.needs}

    def _session(self, job: Job, limit: int | None) -> Session:
        on_main = threading.current_thread() is threading.main_thread()
        ray = self._connect() if on_main else _lasting_thread().submit(self._connect).result()
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        needs = (self.needs or {"CPU": 1}).items()
        fit = sum(min(int(has.get(name, 0) / amount) for name, amount in needs) for has in nodes)
        if not fit and not limit:
            raise InputValidationError(
                f"No node of the Ray cluster has {self.needs}, so the calls would wait for ever. "
                "Ask for less or, if the cluster scales up on demand, set max_concurrency."
            )
        # A limit may ask for more workers than there are, unless each can await several calls.
        workers = fit if fit and (job.is_async or not limit) else limit
        return _RaySession(ray, job, workers or 1, limit, self.options)

    def _connect(self) -> Any:
        try:
            import ray
        except ImportError:
            raise OrcaError("RayExecutor needs Ray: install orca-dagster[ray].") from None
        if not ray.is_initialized():
            ray.init(self.address, **self.init)
        return ray


@cache
def _lasting_thread() -> ThreadPoolExecutor:
    """On Linux, a local Ray dies with the thread that started it."""
    return ThreadPoolExecutor(1, "orca-ray")


class _RaySession(RemoteSession):
    worker_variables = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")

    def __init__(
        self, ray: Any, job: Job, workers: int, limit: int | None, options: Mapping[str, Any]
    ) -> None:
        super().__init__(job, workers, limit)
        self._ray = ray
        # By default Ray ends a GPU worker after each task, and its loaded resources with it.
        self._task = ray.remote(max_retries=0, max_calls=0, **options)(serve)
        self._shipped = ray.put(self.shipment)

    def reports(self, work: Work) -> Generator[Report, None, None]:
        ray, ended = self._ray, False
        stream = self._task.remote(self._shipped, work)
        try:
            while not ended:
                if not ray.wait([stream], timeout=REPORT_EVERY * 2)[0]:
                    yield Signal.NO_NEWS
                elif (reference := next(stream, None)) is None:
                    ended = True
                else:
                    yield ray.get(reference)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise WorkerLost(first_line(error)) from None
        finally:
            if not ended:
                ray.cancel(stream, force=True)
