import inspect
import sys
from pathlib import Path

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
