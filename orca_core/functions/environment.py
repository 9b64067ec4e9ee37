"""What is recorded with results without being in their key: Git state and package versions."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any


def git_state(path: str) -> dict[str, Any]:
    """The `commit`, `branch` and `dirty` flag of the repository that holds `path`.

    Empty outside a repository, or where Git cannot read it. The commit is None before the first
    one, and the branch is None on a detached head. Untracked files do not make a tree dirty.
    """
    start = Path(path).resolve()
    root = next((folder for folder in (start, *start.parents) if (folder / ".git").exists()), None)
    if root is None or shutil.which("git") is None:
        return {}
    status = subprocess.run(
        [
            *("git", "--no-optional-locks", "-c", "core.fsmonitor=false", "status"),
            *("--porcelain=v2", "--branch", "--no-ahead-behind", "--untracked-files=no"),
        ],
        cwd=root,
        capture_output=True,
        check=False,
    )
    if status.returncode:
        return {}
    lines = os.fsdecode(status.stdout).splitlines()
    headers = dict(line[2:].split(" ", 1) for line in lines if line.startswith("# "))
    commit, branch = headers["branch.oid"], headers["branch.head"]
    return {
        "commit": None if commit == "(initial)" else commit,
        "branch": None if branch == "(detached)" else branch,
        "dirty": len(lines) > len(headers),
    }


def package_versions(modules: Iterable[str]) -> dict[str, str]:
    """The version of Python, and of each top-level module that is installed."""
    versions = {name: version for name in sorted(modules) if (version := version_of(name))}
    return {"python": platform.python_version(), **versions}


@cache
def version_of(name: str) -> str | None:
    """The version of a distribution or top-level module, whether or not it has been imported."""
    wanted = _normal(name)
    installed = [entry for folder in sys.path for entry in _distributions(folder)]
    for distribution, version, _ in installed:
        if distribution == wanted:
            return version
    # A module that is named unlike its distribution, such as sklearn. Likely owners come first.
    starts = (f"\n{name}/", f"\n{name}.")
    for _, version, record in sorted(installed, key=lambda entry: wanted[-4:] not in entry[0]):
        files = "\n" + record.read_text("utf-8") if record.exists() else ""
        if any(start in files for start in starts):
            return version
    return None


@cache
def _distributions(folder: str) -> list[tuple[str, str, Path]]:
    """Name, version and file list from folder names: `importlib.metadata` parses every one."""
    found = []
    for entry in os.listdir(folder) if os.path.isdir(folder) else ():
        stem, suffix = os.path.splitext(entry)
        if suffix in (".dist-info", ".egg-info") and "-" in stem:
            name, version = stem.split("-")[:2]
            found.append((_normal(name), version, Path(folder, entry, "RECORD")))
    return found


def _normal(name: str) -> str:
    return name.lower().replace("-", "_").replace(".", "_")
