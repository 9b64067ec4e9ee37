import os
import subprocess
import sys
from pathlib import Path

import pytest

import orca_core as orca
from orca_dagster import OrcaPipelineComponent

PROJECT = {
    "pyproject.toml": """
[project]
name = "shop"
version = "1"
[tool.dg]
directory_type = "project"
[tool.dg.project]
root_module = "shop"
""",
    "dg-user.toml": "[cli.telemetry]\nenabled = false\n",
    "dagster.yaml": "telemetry:\n  enabled: false\n",
    "shop/__init__.py": "",
    "shop/defs/__init__.py": "",
    "shop/definitions.py": """
from pathlib import Path
import dagster as dg
defs = dg.load_from_defs_folder(project_root=Path(__file__).parents[1])
""",
    "shop/orders.py": """
import dagster as dg
import orca_core as orca
REGIONS = dg.StaticPartitionsDefinition(["north"])
def build():
    with orca.Pipeline("shop") as pipeline:
        orca.CSVSource("orders.csv", ["region", "order"]).group_by("region", label="regions")
    return pipeline
""",
    "shop/defs/orders/defs.yaml": """
type: orca_dagster.OrcaPipelineComponent
attributes:
  pipeline: shop.orders:build
  store: "{{ env.SHOP_STORE }}"
  partitions: {tag: region, definition: "shop.orders:REGIONS"}
  producers: {orders: raw/orders}
  cron_schedule: "@daily"
""",
}


def dg(*arguments):
    here, programs = Path.cwd(), Path(sys.executable).parent
    environment = os.environ | {
        "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(here),
        "DAGSTER_HOME": str(here),
        "DG_CLI_CONFIG": str(here / "dg-user.toml"),
        "DAGSTER_DISABLE_TELEMETRY": "1",
        "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0",
        "SHOP_STORE": "prod",
    }
    done = subprocess.run(
        [programs / "dg", *arguments], capture_output=True, text=True, env=environment, timeout=200
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_dg_checks_and_runs_a_pipeline_from_defs_yaml():
    for name, content in PROJECT.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content)
    dg("check", "yaml")
    Path("orders.csv").write_text("region,order,price\nnorth,1,5\nsouth,2,6\n")
    dg("launch", "--job", "shop_job", "--partition", "north")
    assert orca.Store("prod").read("shop", "regions")["price"].to_list() == [[5]]


def test_attributes_become_options():
    Path("orders.py").write_text(PROJECT["shop/orders.py"])
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(Path.cwd())
        defs = OrcaPipelineComponent(
            "orders:build",
            translator="orca_dagster:OrcaTranslator",
            producers={"orders": "raw/orders"},
            cron_schedule="@daily",
        ).build_defs(None)
        with pytest.raises(orca.InputValidationError, match="a Pipeline is needed"):
            OrcaPipelineComponent("orders:REGIONS").build_defs(None)
    (producer,) = defs.resolve_assets_def(["shop", "orders"]).dependency_keys
    assert producer.path == ["raw", "orders"]
    assert defs.resolve_schedule_def("shop_schedule").cron_schedule == "@daily"
