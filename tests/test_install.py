"""The distribution works outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
UV = Path(sys.executable).with_name("uv")
PROGRAM = """
import importlib.resources, orca_core as orca, orca_dagster, dagster

@orca.function_pod
def double(value: int) -> int:
    return value * 2

with orca.Pipeline("lab") as pipeline:
    double.pod(orca.ListSource([1, 2]))
definitions = orca_dagster.build_definitions(pipeline)
assert dagster.materialize(definitions.assets, resources=definitions.resources).success
for package in (orca, orca_dagster):
    assert "venv" in package.__file__
    assert importlib.resources.files(package).joinpath("py.typed").is_file()
print(orca.Store().read("lab", "double")["double"].to_list())
"""


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_it_installs_and_runs(form, tmp_path):
    for name in ("orca_core", "orca_dagster"):
        shutil.copytree(
            ROOT / name, f"project/{name}", ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "project")
    if form == "wheel":
        run(UV, "build", "--wheel", "project", "-o", "dist")
        (target,) = Path("dist").glob("*.whl")
    else:
        git = ["git", "-C", "project", "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for arguments in (["init"], ["add", "."], ["commit", "-m", "Test"]):
            run(*git, *arguments)
        target = f"git+{(tmp_path / 'project').as_uri()}"
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(UV, "pip", "install", "-p", "venv/bin/python", "--no-deps", target)
    # The dependencies come from this environment, whose editable install a plain path leaves out.
    (packages,) = Path("venv/lib").glob("*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    assert run("venv/bin/python", "-c", PROGRAM) == "[2, 4]\n"
    assert "double" in run("venv/bin/orca", "show", "lab/double")
