import os
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    """Every test works in an empty folder, with no store or cloud settings of the user's."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ORCA_STORE", str(tmp_path / ".orca"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def python():
    """Run Python in a fresh process, and give what it printed."""

    def run(*arguments, **environment):
        done = subprocess.run(
            [sys.executable, "-B", *map(str, arguments)],
            capture_output=True,
            text=True,
            env=os.environ | environment,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def pytest_collection_modifyitems(items):
    """Start the slowest files first, so that parallel workers end together."""
    items.sort(key=lambda item: item.path.parent.name not in ("example", "dagster", "engine"))
