import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

import orca_core as orca
from example_project import data, flights

ROOT = Path(__file__).parents[2]
PARTITION_RUN = """
import sys
from example_project.definitions import defs
defs.resolve_job_def("monthly_job").execute_in_process(partition_key=sys.argv[1])
"""


def test_the_mean_delays_are_those_of_the_data(tmp_path):
    data.copy_files(tmp_path)
    pipeline = flights.build("store", tmp_path)
    assert pipeline.run()["arrivals"].rows == 336_776
    means = dict(pl.read_delta(pipeline.carriers.table_path).select("carrier", "mean_delay").rows())
    expected = {"F9": 21.9207, "UA": 3.5580, "AS": -9.9309}
    assert {carrier: means[carrier] for carrier in expected} == pytest.approx(expected, abs=5e-5)


def test_the_demo_computes_only_what_was_edited(python):
    printed = python("-m", "example_project.demo", PYTHONPATH=str(ROOT))
    computed = re.findall(r"flights/arrivals +336,776 +([\d,]+)", printed)
    assert computed == ["20,973", "0", "5"]


def test_months_run_at_once_and_the_last_nodes_see_both(python, tmp_path):
    data.copy_files(tmp_path / "data")
    settings = {"PYTHONPATH": str(ROOT), "ORCA_EXAMPLE_WORK": str(tmp_path)}
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda month: python("-c", PARTITION_RUN, month, **settings), "17"))
    store = orca.Store("store")
    assert len(store.read("monthly", "arrivals", partition="1")) == 27_004
    assert set(store.read("monthly", "worst_month")["worst_month"]) == {1, 7}
