import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_commands_print_what_the_manual_shows(tmp_path):
    blocks = re.findall(
        r"```console\n(.*?)```", (ROOT / "docs/cli.md").read_text("utf-8"), re.DOTALL
    )
    steps = [
        step.splitlines() for step in re.split(r"^\$ ", "".join(blocks), flags=re.MULTILINE)[1:]
    ]
    assert steps
    environment = os.environ | {"ORCA_EXAMPLE_WORK": str(tmp_path), "PYTHONPATH": str(ROOT)}
    for command, *shown in steps:
        program, *arguments = shlex.split(command)
        done = subprocess.run(
            [Path(sys.executable).with_name(program), *arguments],
            capture_output=True,
            encoding="utf-8",
            env=environment,
        )
        assert done.returncode == 0, done.stderr
        for line in shown:
            pattern = re.escape(" ".join(line.split())).replace("…", r"\S+")
            assert re.search(pattern, " ".join(done.stdout.split())), done.stdout
