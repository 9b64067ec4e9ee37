import errno
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import polars as pl
import pytest

import orca_core as orca
from orca_core.errors import StoreError
from orca_core.store.bucket import LocalBucket
from tests.store import lab

OLD, NEW = [1, 2, 3], [1, 2, 4, 5]
ROOT = str(Path(__file__).parents[2])


def fails_at(monkeypatch, step, action, methods=("put",)):
    """Whether `action` fails when the disk fills up for good at its `step`th write."""
    steps = count()

    def failing(original):
        def method(self, key, *arguments, **options):
            if not key.startswith(".leases") and next(steps) >= step:
                with self.doing("write", key):
                    raise OSError(errno.ENOSPC, "No space left on device")
            return original(self, key, *arguments, **options)

        return method

    with monkeypatch.context() as patch:
        for name in methods:
            patch.setattr(LocalBucket, name, failing(getattr(LocalBucket, name)))
        try:
            action()
        except StoreError as error:
            assert "No space left on device" in str(error)
            return True
    return False


def test_a_run_may_fail_at_each_write(monkeypatch):
    lab.full("before", OLD).run()
    for step in count():
        store = shutil.copytree("before", f"at-{step}")
        if not fails_at(monkeypatch, step, lab.full(store, NEW).run):
            break
        old, new = lab.expected(OLD), lab.expected(NEW)
        assert all(rows in (old[label], new[label]) for label, rows in lab.held(store).items())
        assert orca.Store(store).check().ok
        lab.calls()
        lab.full(store, NEW).run()
        assert lab.held(store) == new
        assert {value for _, value in lab.calls()} <= {4, 5, 8, 10}
    assert step > 30


def test_a_first_run_may_fail_at_each_write(monkeypatch):
    for step in count():
        pipeline = lab.plain(f"at-{step}", OLD)
        if not fails_at(monkeypatch, step, pipeline.run):
            break
        pipeline.run()
        assert pipeline.store.read("lab", "out").sort("at")["y"].to_list() == [2, 4, 6]
    assert step > 10


def test_a_derived_table_follows_its_head_after_a_crash_between_the_two(monkeypatch):
    lab.full("store", OLD).run()
    put = LocalBucket.put

    def no_head(self, key, content, **options):
        if key == "heads/lab/shown.json" and b'"recipe":null' not in content:
            raise StoreError("crash")
        return put(self, key, content, **options)

    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(LocalBucket, "put", no_head)
        lab.full("store", NEW).run()
    lab.full("store", OLD).run()
    assert sorted(pl.read_delta("store/derived/lab/shown")["y"]) == [2, 4, 6]


def test_a_collection_may_fail_at_each_step(monkeypatch):
    for function, xs in [(lab.draw, OLD), (lab.double, OLD), (lab.double, NEW)]:
        lab.plain("before", xs, function=function).run()
    for step in count():
        store = orca.Store(shutil.copytree("before", f"at-{step}"))
        methods = ("put", "delete", "delete_folder")
        if not fails_at(monkeypatch, step, lambda store=store: store.gc("0s"), methods):
            break
        assert store.check().ok
        assert store.read("lab", "out").sort("at")["y"].to_list() == [2, 4, 8, 10]
        assert lab.plain(store, OLD, function=lab.draw).run()["out"].rows == 3
        assert len(pl.read_delta(next(Path(store.url, "results/draw").iterdir()))) == 3
    assert step > 20


def test_a_second_run_waits_then_takes_over_what_a_killed_one_had_not_finished():
    Path("slow.py").write_text(
        "import sys, time, orca_core as orca\n"
        "@orca.function_pod(output_keys='y', version='1')\n"
        "def slow(x: int) -> int:\n"
        "    if x == 2 and sys.argv[1:]:\n"
        "        time.sleep(1)\n"
        "        print('a second later', flush=True)\n"
        "        time.sleep(3600)\n"
        "    return x\n"
        "with (pipeline := orca.Pipeline('p', 'store')):\n"
        "    slow.pod(orca.DictSource([{'x': 1}, {'x': 2}]))\n"
        "print('ready')\n"
        "print(pipeline.run().computed)\n"
    )
    command = [sys.executable, "-u", "slow.py"]
    with subprocess.Popen([*command, "hang"], stdout=subprocess.PIPE) as first:
        try:
            assert first.stdout.readline() + first.stdout.readline() == b"ready\na second later\n"
            second = subprocess.Popen(command, stdout=subprocess.PIPE)
            assert second.stdout.readline() == b"ready\n"
            with pytest.raises(subprocess.TimeoutExpired):
                second.wait(1)
        finally:
            first.kill()
    assert second.communicate(timeout=120)[0] == b"1\n"


def test_a_disk_that_refuses_is_a_clear_error_with_nothing_lost(python):
    script = """
import os, resource, signal, subprocess, tempfile, pytest, orca_core as orca
from tests.store import lab

with tempfile.TemporaryDirectory() as store:
    lab.full(store, [1, 2]).run()
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, resource.RLIM_INFINITY))
    with pytest.raises(orca.OrcaError, match="Cannot write .*File too large.*intact"):
        lab.full(store, [1, 3]).run()
    resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert not [name for name in lab.files(store) if name.endswith(".tmp")]

    subprocess.run(["chmod", "-R", "a=rX", store], check=True)
    user = os.geteuid()
    os.seteuid(user or 65534)  # root ignores permissions
    with pytest.raises(orca.OrcaError, match="Cannot .*Permission denied.*intact"):
        lab.full(store, [1, 3]).run()
    assert lab.held(store) == lab.expected([1, 2])
    os.seteuid(user)
    subprocess.run(["chmod", "-R", "u+w", store], check=True)
    print(lab.full(store, [1, 3]).run().computed)
"""
    assert python("-c", script, PYTHONPATH=ROOT) == "3\n"


def test_the_short_form_of_the_stress_script(python):
    printed = python("-m", "tests.store.stress", "--kills", 5, "--rounds", 3, PYTHONPATH=ROOT)
    assert "kills: 5" in printed and "rounds: 3" in printed
