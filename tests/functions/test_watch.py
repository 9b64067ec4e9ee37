import asyncio
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from orca_core.errors import FingerprintError, InputValidationError
from orca_core.functions.fingerprint import fingerprint
from orca_core.functions.resources import resource
from orca_core.functions.shipping import pack, unpack
from orca_core.functions.watch import Watch, unwatched
from orca_core.model.digests import stamp_of

PRELUDE = """
import functools, glob, os, pathlib, shutil, sqlite3, tempfile, threading, traceback
GAIN = 1
def read(name): return int(pathlib.Path(name).read_text())
"""
KEEPERS = {
    "lru_cache": "@functools.lru_cache\ndef table(): return read('table') * GAIN",
    "nested caches": (
        "@functools.cache\ndef raw(): return read('table')\n"
        "@functools.cache\ndef table(): return raw() * GAIN"
    ),
    "resource": "table = resource(lambda name: read(name) * GAIN, 'table')",
    "cache over a resource": (
        "RAW = resource(read, 'table')\n@functools.cache\ndef table(): return RAW.get() * GAIN"
    ),
    "native reader": (
        "import polars\n@functools.cache\n"
        "def table(): return polars.read_csv('table', has_header=False).item() * GAIN"
    ),
    "memo dict": (
        "MEMO = {}\ndef table(name='table'):\n"
        " if name not in MEMO: MEMO[name] = read(name) * GAIN\n return MEMO[name]"
    ),
    "lazy global": (
        "T = None\ndef table():\n global T\n if T is not None: return T\n"
        " T = read('table') * GAIN\n return T"
    ),
    "flag and list": (
        "T, READY = [], False\ndef table():\n global READY\n"
        " if not READY:\n  T.append(read('table') * GAIN)\n  READY = True\n return T[0]"
    ),
    "stored by a helper": (
        "MEMO = {}\ndef put(value): MEMO['t'] = value\ndef table():\n"
        " if not MEMO: put(read('table') * GAIN)\n return MEMO['t']"
    ),
    "decorator": (
        "def memoize(g):\n cache = {}\n def wrapper(*a):\n"
        "  if a not in cache: cache[a] = g(*a)\n  return cache[a]\n return wrapper\n"
        "@memoize\ndef table(): return read('table') * GAIN"
    ),
    "cached_property": (
        "class A:\n @functools.cached_property\n def t(self): return read('table') * GAIN\n"
        "a = A()\ndef table(): return a.t"
    ),
    "lazy attribute": (
        "class A:\n t = None\n def get(self):\n"
        "  if self.t is None: self.t = read('table') * GAIN\n  return self.t\n"
        "a = A()\ndef table(): return a.get()"
    ),
}
USER = "\ndef f(x): return table() + read(f'row{x}')"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in {"table": "10", "row0": "0", "row1": "1"}.items():
        (tmp_path / name).write_text(text)


def define(source, **names):
    namespace = {"__name__": "project", "resource": resource, **names}
    exec(PRELUDE + source, namespace)
    return namespace["f"]


def names(stamps):
    return {path.removeprefix(os.getcwd()).removeprefix("/") or "./" for path in stamps}


def run(function):
    """The results for rows 0 and 1, each row's own files, and the kept ones."""
    watch, out = Watch(function), []
    with watch.calls(out.__len__) as recording:
        out.extend(map(function, [0, 1]))
    kept = names(watch.kept())
    return out, [names(recording.files(row)) - kept for row in (0, 1)], kept


@pytest.mark.parametrize("kind", KEEPERS)
def test_a_kept_file_counts_for_every_row_and_is_renewed(kind, tmp_path):
    f = define(KEEPERS[kind] + USER)
    assert run(f) == run(f) == ([10, 11], [{"row0"}, {"row1"}], {"table"})
    (tmp_path / "table").write_text("200")
    assert run(f) == ([200, 201], [{"row0"}, {"row1"}], {"table"})
    f.__globals__["GAIN"] = 2
    assert run(f) == ([400, 401], [{"row0"}, {"row1"}], {"table"})


@pytest.mark.parametrize("kind", sorted(KEEPERS.keys() - {"lazy attribute", "stored by a helper"}))
def test_a_file_kept_by_a_direct_call_is_known(kind, tmp_path):
    f = define(KEEPERS[kind] + USER)
    f(0)
    (tmp_path / "table").write_text("200")
    assert run(f) == ([200, 201], [{"row0"}, {"row1"}], {"table"})


@pytest.mark.parametrize("kind", KEEPERS)
def test_a_worker_knows_the_files_behind_what_it_is_sent(kind):
    f = define(KEEPERS[kind] + USER)
    run(f)
    assert run(unpack(pack(f))[0]) == ([10, 11], [{"row0"}, {"row1"}], {"table"})


def test_what_cannot_be_renewed_is_an_error(tmp_path):
    f = define(KEEPERS["lazy attribute"] + USER)
    f(0)
    assert run(f)[2] == {"table"}
    (tmp_path / "table").write_text("200")
    with pytest.raises(FingerprintError, match="`t` was filled before the first run"):
        Watch(f)
    f.__globals__["a"].t = None
    assert run(f)[0] == [200, 201]


def test_a_memo_that_is_assigned_is_not_blamed_for_files_that_it_held_before(tmp_path):
    f = define(KEEPERS["lazy global"] + USER)
    for text in ("10", "200"):
        (tmp_path / "table").write_text(text)
        fingerprint(f)
        run(f)
    f.__globals__["T"] = 5
    fingerprint(f)
    assert run(f)[0] == [5, 6]


def test_a_cache_is_renewed_when_another_function_renewed_the_one_below(tmp_path):
    f = define(KEEPERS["nested caches"] + USER)
    run(f)
    (tmp_path / "table").write_text("200")
    Watch(f.__globals__["raw"])
    assert run(f)[0] == [200, 201]


def test_logs_and_counters_keep_nothing_and_are_left_alone(tmp_path):
    f = define(
        "CALLS, N, BY = [], 0, {}\ndef f(x):\n global N\n y = read(f'row{x}')\n"
        " CALLS.append(y); N += 1; BY[x] = BY.get(x, 0) + 1\n"
        " ROWS.append(x); assert ROWS\n return y",
        ROWS=[],
    )
    assert run(f) == ([0, 1], [{"row0"}, {"row1"}], set())
    (tmp_path / "row1").write_text("22")
    run(f)
    assert f.__globals__["CALLS"] == [0, 1, 0, 22]


def test_opens_after_a_lazy_load_in_the_same_function_stay_per_row():
    source = "T = None\ndef f(x):\n global T\n if T is None: T = read('table')\n"
    f = define(source + " return T + read(f'row{x}')")
    assert run(f) == ([10, 11], [{"row0"}, {"row1"}], {"table"})


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("try: open('missing')\n except OSError: traceback.format_exc()", {"missing"}),
        ("glob.glob('row*')", {"./"}),
        ("os.close(os.open('table', os.O_RDONLY))", {"table"}),
        ("sqlite3.connect('db').close()", {"db"}),
        ("pathlib.Path('out').write_text('1'); read('out')", set()),
        ("pathlib.Path('a').write_text('1'); os.replace('a', 'b'); read('b')", set()),
        ("with tempfile.TemporaryDirectory() as d: shutil.copy('table', d)", {"table"}),
        ("open(os.__file__).close(); open(os.devnull).close()", set()),
        ("with unwatched(): read('table')", set()),
        ("t = threading.Thread(target=read, args=['table']); t.start(); t.join()", {"table"}),
        ("t = threading.Thread(None, read, 'orca-io', ['table']); t.start(); t.join()", set()),
    ],
)
def test_which_opens_count(body, expected):
    assert run(define(f"def f(x):\n {body}", unwatched=unwatched))[1] == [expected, expected]


def test_importing_a_module_is_not_reading_a_file(tmp_path, monkeypatch):
    (tmp_path / "imported_late.py").write_text("K = 1")
    monkeypatch.syspath_prepend(tmp_path)
    watch = Watch(define("def f(name): return __import__(name).K"))
    with watch.calls(int) as recording:
        __import__("imported_late")
    assert recording.seen == {}
    assert "imported_late.py" in names(watch.kept())
    del sys.modules["imported_late"]


def test_a_pool_that_outlives_a_call_works_for_the_current_row():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        f = define("def f(x): return POOL.submit(read, f'row{x}').result()", POOL=pool)
        assert run(f) == ([0, 1], [{"row0"}, {"row1"}], set())


def test_concurrent_tasks_have_their_own_rows():
    read = define("f = read")
    watch = Watch(read)

    async def call(row):
        with watch.calls(lambda: row) as recording:
            await asyncio.sleep(0)
            await asyncio.to_thread(read, f"row{row}")
        return recording.seen

    async def both():
        return await asyncio.gather(call(0), call(1))

    paths = [os.path.abspath(f"row{row}") for row in (0, 1)]
    assert asyncio.run(both()) == [{row: {p: stamp_of(p)}} for row, p in enumerate(paths)]


def test_a_resource_loads_once_for_all_threads_and_copies():
    f = define("LOADS = []\ndef f(name): LOADS.append(name); return name * 2")
    handle = resource(f, "ab")
    loads = f.__globals__["LOADS"]
    assert (repr(handle), loads) == ("resource(f)", [])
    threads = [threading.Thread(target=handle.get) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (handle(), handle.upper(), resource(f, "ab").get()) == ("abab", "ABAB", "abab")
    assert (resource(f, "c").get(), loads) == ("cc", ["ab", "c"])


def test_a_resource_passed_as_a_parameter_is_watched(tmp_path):
    handle, f = resource(define("f = read"), "table"), define("def f(r): return r.get()")
    for text in ("10", "200"):
        (tmp_path / "table").write_text(text)
        watch = Watch(f)
        with watch.calls(int):
            assert f(handle) == int(text)
        assert names(watch.kept()) == {"table"}


def test_a_resource_needs_a_function():
    with pytest.raises(InputValidationError, match="not resource"):
        resource({"already": "loaded"})
