import importlib
import os
import pickle
import sqlite3
import sys
import traceback
from contextlib import closing

import loky
import pytest

from orca_core.errors import FingerprintError
from orca_core.functions.secrets import redact
from orca_core.functions.shipping import pack, unpack


def define(source, **names):
    namespace = {"__name__": "project", **names}
    exec(compile(source, "/project/main.py", "exec"), namespace)
    return namespace["f"]


@pytest.fixture(scope="module")
def in_worker():
    with loky.ProcessPoolExecutor(1) as pool:
        call = define("def f(payload): return unpack(payload)[0]()", unpack=unpack)
        yield lambda function: pool.submit(call, pack(function)).result()


def test_a_warm_worker_runs_the_loaded_code_whatever_is_on_disk(in_worker, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    path = tmp_path / "shipped_helper.py"
    path.write_text("class A:\n def k(self): return 1")
    f = define("def f():\n from shipped_helper import A\n return A().k()")
    assert in_worker(f) == 1
    path.write_text("class A:\n def k(self): return 22")
    assert in_worker(f) == 1
    importlib.reload(sys.modules["shipped_helper"])
    assert in_worker(f) == 22
    del sys.modules["shipped_helper"]


def test_variables_and_secrets_follow_the_driver(in_worker, monkeypatch):
    f = define(
        "import os\nfrom orca_core.functions.secrets import redact, secret\n"
        "def f(): return os.getenv('SHIP_MODE'), secret('SHIP_KEY'), redact('a sent-key')"
    )
    monkeypatch.setenv("SHIP_MODE", "fast")
    monkeypatch.setenv("SHIP_KEY", "sent-key")
    assert in_worker(f) == ("fast", "sent-key", "a <secret SHIP_KEY>")
    assert redact("sent-key") == "<secret SHIP_KEY>"
    monkeypatch.delenv("SHIP_MODE")
    assert in_worker(f)[0] is None


def test_extra_shares_the_function_s_classes():
    f = define("class A: pass\ndef f(x): return isinstance(x, A)")
    copy, extra = unpack(pack(f, extra=f.__globals__["A"]()))
    assert copy(extra)


def test_a_lazily_opened_connection_is_opened_again(in_worker):
    f = define(
        "import sqlite3\nDB = None\ndef f():\n global DB\n"
        " if DB is None: DB = sqlite3.connect(':memory:')\n"
        " return DB.execute('select 1').fetchone()"
    )
    assert f() == in_worker(f) == (1,)
    f.__globals__["DB"].close()


def test_a_global_that_cannot_travel_is_named():
    with closing(sqlite3.connect(":memory:")) as database:
        f = define("def g(): return DB\ndef f(): return g()", DB=database)
        with pytest.raises(FingerprintError, match=r"`DB` cannot be sent.*orca\.resource"):
            pack(f)


def test_tracebacks_name_the_file():
    with pytest.raises(ZeroDivisionError) as caught:
        unpack(pack(define("def f(): 1 / 0")))[0]()
    assert traceback.extract_tb(caught.tb)[-1].filename == "/project/main.py"


def test_another_python_is_refused():
    _, *rest = pickle.loads(pack(len))
    with pytest.raises(FingerprintError, match=r"cpython 2\.7"):
        unpack(pickle.dumps(("cpython 2.7", *rest)))


def test_a_worker_s_own_stand_in_for_a_library_is_refused(monkeypatch):
    payload = pack(define("from os.path import relpath\ndef f(): return relpath('a')"))
    monkeypatch.setattr(os.path, "relpath", define("def f(path): return 0"))
    with pytest.raises(FingerprintError, match="would run its own `f`"):
        unpack(payload)
