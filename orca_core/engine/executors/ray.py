"""Calls as tasks on a Ray cluster."""

from collections.abc import Generator, Mapping
from typing import Any

from orca_core.engine.executors.base import Session
from orca_core.engine.executors.remote import (
    REPORT_EVERY,
    RemoteExecutor,
    RemoteSession,
    Report,
    serve,
)
from orca_core.engine.job import Job, Work, WorkerLost
from orca_core.errors import OrcaError
from orca_core.functions.function import PythonDataFunction
from orca_core.model.locations import first_line


class RayExecutor(RemoteExecutor):
    """Calls on Ray: the cluster at `address`, the one already joined, or a new local one.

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
            "resources": dict(resources or {}),
        }
        needs = {"CPU": num_cpus, "GPU": num_gpus, **(resources or {})}
        self.needs = {name: amount for name, amount in needs.items() if amount}

    def get_execution_data(self) -> dict[str, Any]:
        return {**super().get_execution_data(), "resources": self.needs}

    def open(self, function: PythonDataFunction, job: Job, limit: int | None) -> Session:
        try:
            import ray
        except ImportError:
            raise OrcaError(
                "RayExecutor needs Ray: install the extra, orca-dagster[ray]."
            ) from None
        if not ray.is_initialized():
            ray.init(self.address, **self.init)
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
        needs = (self.needs or {"CPU": 1}).items()
        fit = sum(min(int(has.get(name, 0) // amount) for name, amount in needs) for has in nodes)
        if not fit and not limit:
            raise OrcaError(
                f"No node of the Ray cluster has {self.needs} for {function.name!r}, so its calls "
                "would wait for ever. Ask for less or, if the cluster scales up on demand, set "
                "max_concurrency."
            )
        return _RaySession(job, limit or fit, limit, self.options)


class _RaySession(RemoteSession):
    def __init__(self, job: Job, workers: int, limit: int | None, options: dict[str, Any]) -> None:
        import ray

        super().__init__(job, workers, limit)
        self._task = ray.remote(max_retries=0, **options)(serve)
        self._shipped = ray.put(self.shipment)

    def reports(self, work: Work) -> Generator[Report, None, None]:
        import ray

        stream: Any = self._task.remote(self._shipped, work)
        ended = False
        try:
            while not ended:
                if not ray.wait([stream], timeout=REPORT_EVERY * 2)[0]:
                    yield False
                elif not (ended := (reference := next(stream, None)) is None):
                    yield ray.get(reference)
        except ray.exceptions.RayTaskError as error:
            raise error.cause from None
        except ray.exceptions.RayError as error:
            raise WorkerLost(first_line(error)) from None
        finally:
            if not ended:
                ray.cancel(stream, force=True)
