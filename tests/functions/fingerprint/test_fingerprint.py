import io
import json
import logging
import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from orca_core.errors import FingerprintError
from orca_core.functions.fingerprint import fingerprint
from orca_core.model.files import Directory, File

SOURCE = """
import math
GAIN, CALLS = 2, []
class Model:
    def predict(self, x): return math.floor(x)
def lowpass(x): return x * GAIN
def score(x: float) -> float:
    CALLS.append(x)
    return lowpass(math.sqrt(x)) + Model().predict(x)
"""


def define(source, **names):
    namespace = {"__name__": "project", **names}
    exec(source, namespace)
    return namespace["score"]


def holding(value):
    return define("def score(x): return VALUE", VALUE=value)


@pytest.mark.parametrize(
    ("old", "new", "part"),
    [
        ("= 2", "= 3", "constant `GAIN`"),
        ("x * GAIN", "x + GAIN", "helper `lowpass`"),
        ("floor", "ceil", "class `Model`"),
        ("sqrt", "exp", "function `score`"),
    ],
)
def test_an_edit_changes_only_its_own_part(old, new, part):
    before = fingerprint(define(SOURCE)).parts
    after = fingerprint(define(SOURCE.replace(old, new))).parts
    assert {name for name, _ in before.items() ^ after.items()} == {part}


def test_state_and_packages_are_listed():
    source = "def score(x):\n import polars, json\n with LOCK: LOG.info(x); CALLS.append(x)"
    found = fingerprint(define(source, LOCK=threading.Lock(), LOG=logging.getLogger(), CALLS=[]))
    assert found.state == ("CALLS", "LOCK", "LOG")
    assert found.packages == ("polars",)


def test_a_script_a_module_and_a_notebook_agree(tmp_path):
    report = "from orca_core.functions.fingerprint import *\nprint(fingerprint(score).digest)\n"
    (tmp_path / "library.py").write_text(SOURCE)
    (tmp_path / "script.py").write_text(
        f"{SOURCE}{report}from library import score\n{report}"
        "from IPython.core.interactiveshell import InteractiveShell\n"
        f"InteractiveShell.instance().run_cell({SOURCE + report!r})"
    )
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"],
        env=os.environ | {"IPYTHONDIR": str(tmp_path / "ipython")},
        capture_output=True,
        text=True,
        check=True,
    )
    assert done.stdout.split() == [fingerprint(define(SOURCE)).digest] * 3


def test_an_unhashable_global_is_named_and_can_be_ignored():
    function = holding({"rows": (i for i in range(3))})
    with pytest.raises(FingerprintError, match=r"`VALUE`.*generator.*resource.*ignore.*version"):
        fingerprint(function)
    assert fingerprint(function, ignore=["VALUE"]) == fingerprint(holding(1), ignore=["VALUE"])


def test_globals_that_a_decorator_holds_do_not_count():
    source = "import pydantic\nOTHER = 1\n@pydantic.validate_call\ndef score(x: int): return x + 2"
    digest = fingerprint(define(source)).digest
    assert fingerprint(define(source.replace("1", "3"))).digest == digest
    assert fingerprint(define(source.replace("2", "3"))).digest != digest


def test_deep_values_are_refused_and_shared_ones_are_hashed_once():
    value = []
    for _ in range(90):
        value = [value, value]
    assert fingerprint(holding(value)) != fingerprint(holding(value[0]))
    for _ in range(5000):
        value = [value]
    with pytest.raises(FingerprintError, match="more than 100 deep"):
        fingerprint(holding(value))


def test_a_long_chain_of_helpers_is_followed_to_its_end():
    chain = "".join(f"def h{i}(x): return h{i + 1}(x)\n" for i in range(1500)) + "score = h0\n"
    assert fingerprint(define(chain, h1500=1)) != fingerprint(define(chain, h1500=2))


def test_an_operator_counts_by_its_class_and_attributes():
    source = (
        "class score:\n def __init__(self, k): self.k, self.calls = k, 0\n"
        " def apply(self, table):\n  self.calls += 1\n  return table * self.k"
    )
    used = define(source)(2)
    used.apply(1)
    assert fingerprint(used) == fingerprint(define(source)(2))
    assert fingerprint(used) != fingerprint(define(source)(3))
    assert fingerprint(used) != fingerprint(define(source.replace("*", "+"))(2))


@pytest.mark.parametrize("kind", [str, Path, File, lambda path: Directory(path.parent)])
def test_depends_on_a_file_counts_its_content(tmp_path, kind):
    path, digests = tmp_path / "calib.json", []
    for text in ("1", "22", "1"):
        path.write_text(text)
        digests.append(fingerprint(len, depends_on=[kind(path)]).digest)
    assert digests[0] == digests[2] != digests[1]


def test_depends_on_packages_and_values(tmp_path):
    by_name = fingerprint(len, depends_on=["pytest"])
    assert "package pytest" in by_name.parts
    assert by_name == fingerprint(len, depends_on=[pytest])
    assert fingerprint(len, depends_on=[{"v": "a"}]) != fingerprint(len, depends_on=[{"v": "b"}])
    for misspelt in ("scikit-lern", "calib.h5"):
        with pytest.raises(FingerprintError, match="neither an installed package nor a file"):
            fingerprint(len, depends_on=[misspelt])
    with pytest.raises(FingerprintError, match="does not exist"):
        fingerprint(len, depends_on=[tmp_path / "missing"])


def test_a_captured_path_is_text_and_an_open_file_is_content(tmp_path):
    path = tmp_path / "a"
    path.write_text("1")
    with path.open() as stream:
        before = fingerprint(holding(path)), fingerprint(holding(stream))
        path.write_text("22")
        assert fingerprint(holding(path)) == before[0]
        assert fingerprint(holding(stream)) != before[1]


def test_different_values_and_library_functions_differ():
    targets = [None, 1, 1.0, "1", {"a": 1}, {"a": 2}, len, json.dumps, json.loads]
    targets += [io.BytesIO(b"1"), io.BytesIO(b"2")]
    assert len({fingerprint(target).digest for target in targets}) == len(targets)
