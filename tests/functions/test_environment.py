import platform
import subprocess
from importlib.metadata import version

from orca_core.functions.environment import git_state, package_versions


def test_git_state_follows_a_repository(tmp_path):
    def git(*args):
        command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *args]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    script = tmp_path / "a.py"
    script.write_text("1")
    assert git_state(str(script)) == {}
    git("init", "-b", "trunk")
    assert git_state(str(tmp_path)) == {"commit": None, "branch": "trunk", "dirty": False}
    git("add", "a.py")
    git("commit", "-m", "Add a")
    commit = git("rev-parse", "HEAD")
    assert git_state(str(script)) == {"commit": commit, "branch": "trunk", "dirty": False}
    git("checkout", "-q", "--detach")
    script.write_text("22")
    assert git_state(str(script)) == {"commit": commit, "branch": None, "dirty": True}


def test_package_versions_are_found_by_module_name():
    assert package_versions(["polars", "sklearn", "not_installed"]) == {
        "python": platform.python_version(),
        "polars": version("polars"),
        "sklearn": version("scikit-learn"),
    }
