import asyncio
import importlib
import os
import signal as signals
import sys
import threading
import time
from pathlib import Path

import pytest

import orca_core as orca
from orca_core.store.documents import execution_key
from tests.engine.cluster import offline
from tests.engine.helpers import everywhere, failing, note, noted, remotely, signal, single, until


@orca.function_pod(output_keys="y")
def double(x: int) -> int:
    note(x)
    return 2 * x


@orca.function_pod(output_keys="pid")
def where(x: int) -> int:
    if x < 0:
        raise KeyError("below zero")
    return os.getpid()


@everywhere
def test_results_serve_any_other_executor_and_say_where_they_were_made(executor):
    single(double, 20, executor=executor).run()
    assert single(double, 21).out.column("y") == list(range(0, 42, 2))
    assert noted() == list(range(21))
    records = orca.Store().bucket.documents(os.path.dirname(execution_key(0)))
    assert executor.get_execution_data() in [record["execution"] for record in records]


@pytest.mark.parametrize("executor", ["threads", "processes", "ray"], indirect=True)
def test_two_workers_call_at_once(executor):
    @orca.function_pod
    def meet(x: int) -> int:
        signal(f"here{x}")
        until(f"here{1 - x}")
        return x

    assert single(meet, 2, executor=executor).run().computed == 2


def test_workers_is_short_for_processes_and_bounds_all_nodes_together():
    pipeline = single(where, 30, orca.PipelineConfig("async_channels"))
    with pipeline:
        orca.function_pod("pid", name="other")(where.__wrapped__).pod(pipeline.numbers, label="b")
    pipeline.run(workers=2)
    pids = {*pipeline.out.column("pid"), *pipeline.b.column("pid")}
    assert os.getpid() not in pids and len(pids) <= 2


def test_workers_leaves_async_functions_in_this_process():
    @orca.function_pod
    async def pid(x: int) -> int:
        return os.getpid()

    pipeline = single(pid, 2)
    pipeline.run(workers=2)
    assert pipeline.out.column("pid") == [os.getpid()] * 2


@everywhere
def test_async_calls_overlap(executor):
    @orca.function_pod(max_concurrency=8)
    async def meet(x: int) -> int:
        signal(f"here{x}")
        while not os.path.exists(f"here{x ^ 1}"):
            await asyncio.sleep(0.005)
        return x

    assert single(meet, 4, executor=executor, timeout=30).out.column("meet") == [0, 1, 2, 3]


@remotely
def test_a_single_call_runs_in_a_worker(executor):
    function = orca.PythonDataFunction(where.__wrapped__, "pid", executor=executor)
    assert function.call({"x": 1})["pid"] != os.getpid()
    assert asyncio.run(function.async_call({"x": 1}))["pid"] != os.getpid()
    with pytest.raises(orca.RowsFailedError, match="KeyError: 'below zero'"):
        function.call({"x": -1})


@remotely
def test_a_killed_worker_costs_only_its_chunk(executor):
    @orca.function_pod
    def fragile(x: int) -> int:
        if x == 40 and not os.path.exists("killed"):
            signal("killed")
            os.kill(os.getpid(), signals.SIGKILL)
        note(x)
        return x

    assert single(fragile, 100, executor=executor).out.column("fragile") == list(range(100))
    calls = noted()
    assert os.path.exists("killed") and set(calls) == set(range(100)) and len(calls) <= 125


@remotely
def test_a_row_that_always_kills_its_worker_fails_alone(executor):
    @orca.function_pod
    def deadly(x: int) -> int:
        return os._exit(9) if x == 4 else x

    pipeline = single(deadly, 10, executor=executor)
    assert failing(pipeline)["out"].computed == 9
    ((row, error, _),) = pipeline.out.errors().select("i", "error", "traceback").rows()
    assert row == 4 and "killed its worker" in error


@remotely
def test_a_timeout_ends_the_worker(executor):
    @orca.function_pod(timeout=1)
    def stuck(x: int) -> int:
        if x == 1:
            note(os.getpid())
            time.sleep(600)
        return x

    pipeline = single(stuck, 3, executor=executor)
    assert failing(pipeline)["out"].computed == 2
    assert pipeline.out.errors()["error"][0].startswith("TimeoutError")
    (pid,) = noted()
    until(lambda: not os.path.exists(f"/proc/{pid}/cwd"))


@remotely
def test_warm_workers_run_the_code_that_is_loaded(executor, monkeypatch):
    monkeypatch.syspath_prepend(os.getcwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    module = Path("edited.py")
    for gain in (2, 30):
        module.write_text(f"def scale(x: int) -> int:\n    return x * {gain}\n")
        scale = orca.function_pod(importlib.import_module("edited").scale)
        module.write_text("def scale(x: int) -> int:\n    return -1\n")
        assert single(scale, 3, executor=executor).out.column("scale") == [0, gain, 2 * gain]
        del sys.modules["edited"]


@remotely
def test_files_that_a_worker_opens_or_writes_are_tracked(executor):
    @orca.function_pod
    def copy(x: int) -> orca.File:
        note(x)
        (target := orca.output_dir() / "copy").write_text(Path(f"{x}.txt").read_text())
        return target

    for x in range(3):
        Path(f"{x}.txt").write_text("old")
    pipeline = single(copy, 3, executor=executor)
    pipeline.run()
    Path("1.txt").write_text("newer")
    assert [file.read_text() for file in pipeline.out.column("copy")] == ["old", "newer", "old"]
    assert noted() == [0, 1, 1, 2]


@pytest.mark.parametrize("executor", ["processes"], indirect=True)
def test_a_function_that_pydantic_validates_is_shipped(executor):
    import pydantic

    @orca.function_pod
    @pydantic.validate_call(config={"strict": True}, validate_return=True)
    def checked(x: int) -> int:
        return x or "0"

    pipeline = single(checked, 3, executor=executor)
    assert failing(pipeline)["out"].computed == 2
    assert "validation error" in pipeline.out.errors()["error"][0]


def test_ray_grants_resources_and_keeps_a_gpu_worker_warm(cluster):
    @orca.function_pod(output_keys=["granted", "pid"])
    def inspect(x: int) -> tuple[list[str], int]:
        import ray

        assert os.environ["CUDA_VISIBLE_DEVICES"] == "0"
        return sorted(ray.get_runtime_context().get_assigned_resources()), os.getpid()

    out = single(
        inspect, 8, executor=orca.RayExecutor(cluster, num_gpus=1, resources={"rig": 1})
    ).out
    assert out.column("granted") == [["CPU", "GPU", "rig"]] * 8
    assert len(set(out.column("pid"))) == 1


def test_ray_refuses_resources_that_no_node_has(cluster):
    with pytest.raises(orca.InputValidationError, match="would wait for ever"):
        single(double, 1, executor=orca.RayExecutor(cluster, num_gpus=2)).run()


def test_a_local_ray_outlives_the_async_run_that_started_it(python, tmp_path):
    script = """
import os, orca_core as orca
@orca.function_pod
def pid(x: int) -> int:
    return os.getpid()
init = dict(resources={"TPU": 0}, num_cpus=1, include_dashboard=False, log_to_driver=False)
for x in range(2):
    with orca.Pipeline("p", config=orca.PipelineConfig("async_channels")) as pipeline:
        out = pid.pod(orca.DictSource([{"x": x}]), executor=orca.RayExecutor("local", init=init))
    print(out.column("pid") != [os.getpid()])
"""
    assert python("-c", script, **offline(tmp_path)).split()[-2:] == ["True", "True"]


def test_an_unsupported_function_type_is_refused_on_assignment():
    function = orca.PythonDataFunction(double.__wrapped__)
    function.data_function_type_id = "wasm.v0"
    function.executor = orca.LocalExecutor()
    with pytest.raises(ValueError, match=r"ray\.v0.*wasm\.v0"):
        function.executor = orca.RayExecutor()


@pytest.mark.parametrize("base", [orca.DataFunctionExecutor, orca.ThreadExecutor])
@pytest.mark.parametrize("batch_size", [None, 2])
def test_a_subclass_routes_each_call(base, batch_size):
    class Logging(base):
        def execute(self, function, data):
            note(data["x"])
            return function.direct_call(data)

    def shift(x, by: dict) -> list[int]:
        return [each + by["n"] for each in x] if batch_size else [x + by["n"]]

    function = orca.function_pod(batch_size=batch_size, executor=Logging())(shift)
    values = single(function, 3, params={"by": {"n": 1}}).out.column("shift")
    assert values == ([1, 2, 3] if batch_size else [[1], [2], [3]])
    assert noted() == [0, 1, 2]


def test_a_concurrent_subclass_is_awaited_for_many_rows_at_once():
    barrier = asyncio.Barrier(3)

    class Gathering(orca.DataFunctionExecutor):
        supports_concurrent_execution = True

        async def async_execute(self, function, data):
            await barrier.wait()
            return await function.direct_async_call(data)

    assert single(double, 3, executor=Gathering(), timeout=30).out.column("y") == [0, 2, 4]


def test_local_calls_run_on_the_calling_thread():
    @orca.function_pod
    def thread(x: int) -> str:
        return threading.current_thread().name

    assert set(single(thread, 50).out.column("thread")) == {threading.current_thread().name}
