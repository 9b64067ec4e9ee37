import threading
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import orca_core as orca
from tests.engine.cluster import two_nodes

_started = ExitStack()


@cache
def _address():
    _started.callback(_address.cache_clear)
    return _started.enter_context(two_nodes(_started.enter_context(TemporaryDirectory())))


@pytest.fixture
def cluster():
    return _address()


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(nextitem):
    """The cluster, with its scratch HOME, lasts until the last test of this folder."""
    if nextitem is None or Path(__file__).parent not in nextitem.path.parents:
        _started.close()


@pytest.fixture
def executor(request):
    """The executor that an indirect parameter names."""
    if request.param == "ray":
        return orca.RayExecutor(request.getfixturevalue("cluster"))
    kinds = {"threads": orca.ThreadExecutor, "processes": orca.ProcessExecutor}
    return kinds[request.param](2) if request.param in kinds else orca.LocalExecutor()


@pytest.fixture(params=["synchronous", "async_channels"])
def config(request):
    return orca.PipelineConfig(request.param, channel_buffer_size=1)


@pytest.fixture(autouse=True)
def _no_thread_left():
    yield
    deadline = time.monotonic() + 10
    names = ("orca-lane", "orca-committer", "orca-loop")
    while left := [t.name for t in threading.enumerate() if t.name.startswith(names)]:
        assert time.monotonic() < deadline, left
        time.sleep(0.01)
