import csv
import json
import shlex
import sys
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import orca_core
from orca_core.cli import main

CODE = """import orca_core as orca

print("loading")

@orca.function_pod(output_keys="y")
def invert(x: int) -> float:
    print("calling")
    return 1 / x

with orca.Pipeline("lab") as pipeline:
    invert.pod(orca.CSVSource("rows.csv", ["i"]))
"""


@pytest.fixture
def orca(monkeypatch):
    """Run a command in a project with lab.py and rows.csv, and give its output."""
    monkeypatch.setattr(sys, "path", sys.path[:])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    Path("lab.py").write_text(CODE)
    Path("rows.csv").write_text("i,x\n0,1\n1,2\n")

    def command(line, code=0):
        try:
            result = CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)
        finally:
            sys.modules.pop("lab", None)
        assert result.exit_code == code, result.output
        if "--json" in line:
            return json.loads(result.stdout)
        return result.output if code else result.stdout

    return command


def test_plan_and_run(orca):
    assert orca("plan lab.py --json")["nodes"]["invert"]["to_compute"] == 2
    assert orca("run lab.py -n 1 --json")["nodes"]["invert"]["status"] == "partial"
    assert orca("run lab:pipeline invert --json")["nodes"]["invert"]["computed"] == 1
    assert "unchanged" in orca("run lab.py")
    assert [run["status"] for run in orca("runs -n 2 --json")] == ["ok", "ok"]


def test_reading_needs_no_code(orca):
    first = orca("run lab.py --store elsewhere --json")["run_id"]
    Path("rows.csv").write_text("i,x\n0,1\n1,40\n")
    orca("run lab.py --store elsewhere")
    Path("lab.py").unlink()
    Path("rows.csv").unlink()
    Path("elsewhere").rename(".orca")
    assert "lab/invert" in orca("show")
    assert first in orca("runs")
    assert orca(f"show invert -w i=1 --run {first} --json") == [{"i": 1, "y": 0.5}]
    assert "rows[i=1]  x = 40" in orca("trace lab/invert -w i=1 --svg trace.svg")
    assert Path("trace.svg").read_text().startswith("<svg")
    assert orca("trace invert -w i=1 --json")["cells"][0]["value"] == "40"
    assert "i=1" in orca("trace invert --rows")
    assert "0 rows" in orca("trace invert -w i=7", code=1)
    assert orca("impact rows -w i=0 --json")[0]["tags"] == "i=0"
    assert "invert" in orca("impact rows")
    assert "because rows::i=1::x changed" in orca("diff --exit-code", code=1)
    assert orca(f"diff {first} --node invert --json")[0]["after"] == "0.025"
    assert orca("resolve rows::i=1::x") == "40\n"
    assert "wasDerivedFrom" in json.loads(orca("prov"))
    assert ">invert<" in orca("graph")


def test_failed_rows_give_exit_code_1_and_are_listed(orca):
    Path("rows.csv").write_text("i,x\n0,1\n1,0\n")
    assert "`orca errors lab/invert`" in orca("run lab.py", code=1)
    assert "return 1 / x" in orca("errors lab/invert")
    assert [row["i"] for row in orca("errors invert --json")] == [1]


def test_rows_from_before_a_failed_run_come_with_a_warning(orca):
    orca("run lab.py")
    Path("rows.csv").write_text("i,x\n0,0\n")
    orca("run lab.py", code=1)
    for command in (["show", "invert"], ["export", "invert", "out.csv"]):
        assert "in which rows failed" in CliRunner().invoke(main, command).stderr
    assert not CliRunner().invoke(main, ["show", "rows"]).stderr


def test_verify_saves_a_certificate_and_checks_it_later(orca):
    assert "missing" in orca("verify lab.py", code=1)
    orca("run lab.py")
    assert orca("verify lab.py --sample 1 -o proof.json --json")["ok"]
    assert "agrees" in orca("verify proof.json")
    Path("rows.csv").write_text("i,x\n0,1\n")
    orca("run lab.py")
    assert "published again" in orca("verify proof.json", code=1)


def test_verify_takes_a_measure_from_a_file(orca):
    code = CODE.replace('"y"', '"y", deterministic=False')
    Path("lab.py").write_text(f"{code}\nclose = lambda a, b: abs(a - b) < 0.1")
    orca("run lab.py")
    assert "unverified" in orca("verify lab.py", code=1)
    assert orca("verify lab.py --equivalence invert=lab.py:close --json")["ok"]


def test_adopt_spares_the_calls_after_a_harmless_edit(orca):
    orca("run lab.py")
    Path("lab.py").write_text(CODE.replace("1 / x", "1.0 / x"))
    assert orca("plan lab.py --json")["nodes"]["invert"]["to_compute"] == 2
    assert orca("adopt lab.py invert --json") == {"adopted": True}
    assert orca("run lab.py --json")["nodes"]["invert"]["computed"] == 0
    assert "not a function" in orca("adopt lab.py rows", code=2)


def test_upkeep(orca):
    orca("run lab.py")
    assert "invert" in orca("du")
    assert orca("gc --keep 1d --dry-run --json")["bytes"] == 0
    assert orca("check --json")["ok"]
    for path in Path(".orca/nodes").rglob("*.parquet"):
        path.write_bytes(b"damaged")
    assert "orca check --repair" in orca("show invert", code=3)
    assert not orca("check --json", code=1)["ok"]
    assert orca("check lab.py --repair --json")["run"]["nodes"]["invert"]["rows"] == 2
    assert len(orca("show invert --json")) == 2
    assert "No node 'typo'" in orca("unpublish invert typo", code=2)
    assert orca("unpublish invert --json") == ["lab/invert"]
    assert "No node 'invert'" in orca("show invert", code=2)


def test_export_replaces_a_file_only_by_force(orca):
    orca("run lab.py")
    assert "--force" in orca("export invert rows.csv", code=2)
    assert Path("rows.csv").read_text() == "i,x\n0,1\n1,2\n"
    orca("export invert rows.csv --force")
    assert pl.read_csv("rows.csv").columns == ["i", "y"]


def test_outputs_get_their_folders(orca):
    orca("run lab.py")
    lines = ["export invert a/y.csv", "graph -o b/g.svg", "prov -o c/p", "verify lab -o d/v.json"]
    for line in lines:
        orca(line)
        assert Path(line.split()[-1]).read_bytes()


def test_show_takes_columns_any_spelling_of_a_number_and_the_end_of_a_run_id(orca):
    Path("rows.csv").write_text("i,x,dose,note\n0,1,2.0,first\n1,1,2.5,second\n")
    run = orca("run lab.py --json")["run_id"]
    shown = orca(f"show rows -c note -c x -w dose=2 -w i=00 --run {run[-6:]} --json")
    assert shown == [{"i": 0, "note": "first", "x": 1}]


def test_a_terminal_with_a_legacy_encoding_gets_an_answer(orca, python):
    orca("run lab.py")
    assert "rows[i=1]" in python(
        "-m", "orca_core.cli", "trace", "invert", PYTHONIOENCODING="cp1252"
    )


def test_a_value_that_no_row_has_is_shown_beside_some_that_exist(orca):
    orca("run lab.py")
    hint = "No row's 'i' is '7'. It has values such as '0', '1'."
    assert hint in orca("trace invert -w i=7", code=1)
    assert hint in orca("impact rows -w i=7", code=1)
    assert hint in CliRunner().invoke(main, ["show", "rows", "-w", "i=7"]).stderr


def test_exports_keep_text_as_text(orca):
    texts = ["=1+1", " @SUM(A1)", "-2", "\tx", "naïve\x1b[2J"]
    Path("lab.py").write_text(
        f"""import orca_core as orca
with orca.Pipeline("lab") as pipeline:
    rows = [dict(i=-i, text=t, **{{"=list": [t]}}) for i, t in enumerate({texts!r})]
    orca.DictSource(rows, ["i"], source_id="notes")"""
    )
    orca("run lab.py")
    orca("export notes out.csv")
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["i", "text", "'=list"]
    assert [row[1] for row in reversed(rows)] == [*(f"'{text}" for text in texts[:4]), texts[4]]
    assert (rows[0][0], rows[-1][2]) == ("-4", '["=1+1"]')
    orca("export notes out.parquet -c text")
    assert pl.read_parquet("out.parquet").to_dict()["text"].to_list() == texts[::-1]
    orca("export notes out.json -w i=0")
    assert json.loads(Path("out.json").read_text()) == [{"i": 0, "text": "=1+1", "=list": ["=1+1"]}]
    orca("export notes notes/{i}.txt -c text")
    assert Path("notes/0.txt").read_text() == "=1+1"
    assert "\x1b" not in orca("show notes")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("run nowhere.py", "There is no file nowhere.py"),
        ("run nowhere", "No module named 'nowhere'"),
        ("run lab.py:pipelin", "Did you mean 'pipeline'"),
        ("run lab.py:__name__", "not a pipeline"),
        ("run lab.py invrt", "Did you mean 'invert'"),
        ("run broken.py", "broken.py, line 2. NameError"),
        ("run ./lab", "no .py file or module"),
        ("run lab.v2.py", "only one dot"),
        ("run quits.py", "quits.py, line 1. SystemExit"),
        ("run empty.py", "`with pipeline:`"),
        ("graph -o lab.png", "should end in .svg"),
        ("verify lab.py -o proof", "should end in .json"),
        ("trace invert --svg trace.png", "should end in .svg"),
        ("show -w i=1", "need a NODE"),
        ("export rows {i}.txt -c i -c x", "takes one --column"),
        ("show --store nowhere", "There is no store"),
        ("show invrt", "Did you mean 'lab/invert'"),
        ("show invert -w i", "NAME=VALUE"),
        ("trace invert -w j=1", "No column 'j'"),
        ("diff", "no run of 'lab' before"),
        ("diff -p lob", "Did you mean 'lab'"),
        ("export invert out.xyz", ".csv, .parquet or .json"),
        ("resolve nonsense", "source_id::record_id::column"),
        ("gc --keep soon", "soon"),
    ],
)
def test_a_mistake_gets_a_message_and_exit_code_2(orca, line, message):
    Path("broken.py").write_text("x = 1\ny = z\n")
    Path("quits.py").write_text("raise SystemExit(0)")
    Path("empty.py").write_text("import orca_core\npipeline = orca_core.Pipeline('empty')")
    Path("lab.v2.py").write_text(CODE)
    if not line.startswith("run"):
        orca("run lab.py")
    assert message in orca(line, code=2)


def test_a_fault_in_the_users_operator_is_one_line(orca):
    operator = """class Broken(orca.UnaryOperator):
    def static_process(self, stream):
        return {}["nothing"]
with pipeline:
    Broken()(pipeline.rows)"""
    Path("lab.py").write_text(CODE + operator)
    for command in ("plan", "run"):
        assert "KeyError: 'nothing'" in orca(f"{command} lab.py", code=2)


def test_the_command_and_the_package_give_one_version(orca):
    assert orca("--version").split()[-1] == orca_core.__version__


def test_help_imports_nothing_heavy(python):
    script = """import sys
from orca_core.cli import main
main(["--help"], standalone_mode=False)
print({"polars", "pyarrow", "deltalake", "dagster", "numpy"} & set(sys.modules))"""
    assert python("-c", script).endswith("set()\n")
