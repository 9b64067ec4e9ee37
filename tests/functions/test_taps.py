import inspect
import pickle
import sys
from pathlib import Path
from types import ModuleType

from orca_core.functions.taps import tap

LIBRARY = """
class Base:
    def __init__(self, *, mode): self.mode = mode
class Reader(Base):
    def __init__(self, path, mode="r", *, size=1):
        super().__init__(mode=mode * size)
"""


def test_a_module_is_tapped_when_it_is_imported_and_behaves_as_before(monkeypatch):
    Path("tapped_late.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(".")
    heard = []
    tap("tapped_late", "Reader.__init__ Gone.read", lambda *given: heard.append(given))
    from tapped_late import Reader

    del sys.modules["tapped_late"]
    assert [Reader("a").mode, Reader(mode="w", size=2, path="b").mode] == ["r", "ww"]
    assert [(path, others.get("mode")) for path, others in heard] == [("a", None), ("b", "w")]
    assert str(inspect.signature(Reader)) == "(path, mode='r', *, size=1)"


def test_a_compiled_function_is_replaced_in_its_module(monkeypatch):
    module, heard = ModuleType("compiled"), []
    module.len = len
    monkeypatch.setitem(sys.modules, "compiled", module)
    tap("compiled", "len", lambda first, _: heard.append(first))
    assert (module.len("abc"), heard) == (3, ["abc"])
    assert pickle.loads(pickle.dumps(module.len)) is module.len
