"""Finished rows survive whatever happens during the next call."""

import os
import signal as signals
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import orca_core as orca
from tests.engine.helpers import everywhere, noted, signal, single, until

SCRIPT = """
import os, signal, sys, threading
import orca_core as orca

signal.signal(signal.SIGINT, signal.default_int_handler)

@orca.function_pod
def work(x: int) -> int:
    print(x, file=open("calls.log", "a"))
    if x == 40 and not os.path.exists("stuck"):
        os.mkdir("stuck")
        threading.Event().wait()
    return x

runner, executor = sys.argv[1], getattr(orca, sys.argv[2])
with orca.Pipeline("test", config=orca.PipelineConfig(runner)) as pipeline:
    source = orca.DictSource([{"x": x} for x in range(41)])
    work.pod(source, executor=executor(), max_concurrency=1)
pipeline.run()
"""


@everywhere
def test_finished_rows_are_stored_while_the_next_call_runs(executor, config):
    @orca.function_pod(max_concurrency=1)
    def last_waits(x: int) -> int:
        if x == 40:
            until("stored")
        return x

    def watch():
        until(lambda: single(last_waits, 40).plan()["out"].to_compute == 0)
        signal("stored")

    with ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch)
        assert single(last_waits, 41, config, executor=executor).run().computed == 41
        watching.result()


@pytest.mark.parametrize(
    "how",
    [
        ("synchronous", "LocalExecutor"),
        ("synchronous", "ProcessExecutor"),
        ("async_channels", "ThreadExecutor"),
    ],
)
def test_ctrl_c_keeps_every_finished_row(python, how):
    Path("script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py", *how]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as run:
        until("stuck")
        os.killpg(run.pid, signals.SIGINT)
        try:
            assert run.communicate(timeout=30)[1].strip().endswith("KeyboardInterrupt")
        finally:
            run.kill()
    assert noted() == list(range(41))
    python("script.py", "synchronous", "LocalExecutor")
    assert noted() == [40]


def test_ctrl_c_keeps_rows_while_another_thread_is_in_polars(python):
    Path("script.py").write_text("""
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
import polars as pl
import orca_core as orca

inside, interrupted = threading.Event(), threading.Event()

class Stuck:
    def write(self, content):
        inside.set()
        interrupted.wait()
        return len(content)

    def flush(self):
        pass

@orca.function_pod(ignore=["inside", "writer"])
def work(x: int) -> int:
    print(x, file=open("calls.log", "a"))
    if x == 40 and not inside.is_set():
        writer.start()
        inside.wait()
        signal.raise_signal(signal.SIGINT)
    return x

writer = threading.Thread(target=pl.DataFrame({"x": [1]}).write_parquet, args=[Stuck()])
with orca.Pipeline("test") as pipeline:
    work.pod(orca.DictSource([{"x": x} for x in range(41)]))
try:
    pipeline.run()
except KeyboardInterrupt:
    interrupted.set()
    writer.join()
    pipeline.run()
""")
    python("script.py")
    assert noted() == [*range(41), 40]


@pytest.mark.parametrize("step", ["drain", "accept", "close", "write_file", "try_commit", "add"])
def test_ctrl_c_on_the_way_to_the_store_loses_nothing(step):
    calls = []

    @orca.function_pod
    def work(x: int) -> int:
        calls.append(x)
        return x

    def interrupt(frame, event, _):
        ours = frame.f_globals["__name__"].startswith("orca_core")
        if ours and len(calls) == 5 and event == "call" and frame.f_code.co_name == step:
            raise KeyboardInterrupt

    pipeline = single(work, 5)
    sys.setprofile(interrupt)
    try:
        with suppress(KeyboardInterrupt):  # the committing thread may take the step first
            pipeline.run()
    finally:
        sys.setprofile(None)
    assert pipeline.out.column("work") == calls == list(range(5))
    assert "orca-committer" not in [thread.name for thread in threading.enumerate()]


def test_a_slow_result_is_stored_before_a_call_that_holds_the_gil(python):
    Path("script.py").write_text("""
import ctypes, os
import orca_core as orca

@orca.function_pod
def work(x: int) -> int:
    print(x, file=open("calls.log", "a"))
    if x == 0:
        ctypes.PyDLL(None).sleep(1)
    elif not os.path.exists("killed"):
        os.mkdir("killed")
        os._exit(0)
    return x

with orca.Pipeline("test") as pipeline:
    work.pod(orca.DictSource([{"x": 0}, {"x": 1}]))
pipeline.run()
""")
    python("script.py")
    python("script.py")
    assert noted() == [0, 1, 1]
