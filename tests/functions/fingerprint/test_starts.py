NOTEBOOK = '''
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
def cell(text):
    shell.run_cell(text, store_history=True).raise_error()

cell("""
import orca_core as orca
SCALE = None

def scale():
    global SCALE
    if SCALE is None:
        SCALE = 2
    return SCALE

@orca.function_pod
def scaled(x: int) -> int:
    return scale() * x

with orca.Pipeline("lab") as lab:
    scaled.pod(orca.DictSource([{"x": 1}]))
""")
for edit in ["pass", "_ = scaled(3)", "SCALE=5; _ = scale()", "SCALE = None", "_ = scale(), SCALE"]:
    cell(edit)
    cell("print(lab.run()['scaled'].computed, *lab.scaled.column('scaled'))")
'''


def test_a_cell_that_assigns_state_counts_and_a_direct_call_does_not(python, tmp_path):
    printed = python("-c", NOTEBOOK, IPYTHONDIR=str(tmp_path))
    assert printed.splitlines() == ["1 2", "0 2", "1 5", "0 2", "0 2"]


SCRIPT = """
import orca_core as orca

class Model:
    def __init__(self, offset):
        self.offset, self.table = offset, None

    def apply(self, x):
        if self.table is None:
            self.table = GAIN
        return self.table * x + self.offset

GAIN = 1
model = Model(GAIN)

@orca.function_pod
def applied(x: int) -> int:
    return model.apply(x)

with orca.Pipeline("lab") as lab:
    applied.pod(orca.DictSource([{"x": 1}]))
for GAIN in (1, 10):
    print(*lab.applied.column("applied"))
"""


def test_a_memo_is_renewed_when_its_holder_was_made_from_the_edited_constant(python, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    assert python("script.py").split() == ["2", "11"]
