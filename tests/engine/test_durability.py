"""Finished rows survive whatever happens during the next call."""

import os
import signal as signals
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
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
