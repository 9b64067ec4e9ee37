import os
import shutil
from pathlib import Path

import polars as pl
import pytest

import orca_core as orca
from orca_core.errors import InputValidationError, NotFoundError, StoreError
from tests.store import lab

NAMES = [
    "../../up",
    "a/b",
    "/root",
    "..",
    'it\'s "x"',
    "[a]|*?",
    "ünï 名",
    "A",
    "a",
    "%2F#",
    "x" * 300,
]


def test_another_stores_results_are_reused_and_it_is_never_written():
    lab.full("prod", [1, 2]).run()
    before, _ = lab.files("prod"), lab.calls()
    dev = orca.Store("dev", read_from=["absent", "prod"])
    lab.full(dev, [1, 2, 3]).run()
    assert lab.calls() == [("double", 3), ("render", 6), ("widen", 6)]
    dev.gc("0s")
    assert lab.held("dev") == lab.expected([1, 2, 3]) and dev.check().ok
    assert lab.files("prod") == before and not Path("absent").exists()

    shutil.rmtree("prod")  # values were copied, and output files only referred to
    lab.full(dev, [1, 2, 3]).run()
    assert lab.calls() == [("render", 2), ("render", 4)]
    assert lab.held("dev") == lab.expected([1, 2, 3])


def test_a_store_can_be_copied_and_moved():
    lab.full("first", [1, 2]).run()
    shutil.copytree("first", "copy [1]")
    os.rename("first", "moved")
    for place in ("copy [1]", "moved"):
        orca.Store(place).gc("0s")
        assert lab.held(place) == lab.expected([1, 2]) and orca.Store(place).check().ok
        assert lab.full(place, [1, 2, 3]).run().computed == 3
        assert lab.held(place) == lab.expected([1, 2, 3])
        shutil.rmtree(place)


def test_a_source_whose_columns_change_places_keeps_its_values():
    rows = pl.DataFrame({"k": range(300), "a": range(300), "b": range(1000, 1300)})
    edited = rows.with_columns(pl.col("a").replace(7, -1)).select("b", "k", "a")
    for each in (rows, edited):
        with (pipeline := orca.Pipeline("lab", "store")):
            orca.DataFrameSource(each, ["k"], source_id="rows")
        pipeline.run()
    assert pipeline.store.read("lab", "rows").select(edited.columns).equals(edited)
    assert len(pipeline.rows.history()) == 301


def test_a_newer_format_is_refused_and_left_alone():
    Path("store").mkdir()
    Path("store/orca.json").write_text('{"format": 2}')
    store = orca.Store("store")
    actions = [lab.plain(store, [1]).run, store.gc, lambda: store.check(repair=True)]
    for action in [*actions, lambda: store.read("lab", "out")]:
        with pytest.raises(StoreError, match=r"has format 2.*reads format 1. Upgrade"):
            action()
    assert list(lab.files("store")) == ["orca.json"]


def test_a_folder_with_other_files_does_not_become_a_store():
    Path("mine/results").mkdir(parents=True)
    Path("mine/results/thesis.txt").write_text("years of work")
    with pytest.raises(StoreError, match="holds other files"):
        lab.plain("mine", [1]).run()
    with pytest.raises(NotFoundError):
        orca.Store("mine").check(repair=True)


def test_any_name_stays_inside_the_store_and_comes_back():
    store = orca.Store("a/b/store")
    for at, name in enumerate(NAMES):
        with (pipeline := orca.Pipeline(name, store)):
            source = orca.DictSource([{name: name, "x": at}], [name], source_id=name, label="in")
            lab.double.pod(source, label=name).as_source(f"{name}.", label="shown")
        pipeline.run(partition=orca.Partition(name, name), run_id=name)
        pipeline.run("shown", upstream=False)
        store.put(name, pl.DataFrame({"x": [at]}))
    store.gc()
    assert store.check().ok and all(path.startswith("a/b/store/") for path in lab.files("."))
    for at, name in enumerate(NAMES):
        row = [{name: name, "y": 2 * at}]
        assert store.read(name, name, partition=name).to_dicts() == row
        assert store.read(name, name, run=name).to_dicts() == row
        assert store.read(name, "shown").to_dicts() == row
        assert orca.DatasetSource(store, name).to_polars()["x"].to_list() == [at]


def test_exported_files_stay_inside_their_folder():
    rows = [{"name": name, "text": name} for name in ("../../up", "..", "", "a/b", "ünï")]
    written = orca.DictSource(rows, ["name"]).export("a/b/out/{name}")
    assert {path.parent for path in written} == {Path("a/b/out")}
    assert sorted(path.read_text() for path in written) == sorted(row["text"] for row in rows)


def test_nesting_and_columns_past_the_limits_are_refused_before_anything_is_written():
    deep = 1
    for _ in range(40):
        deep = [deep]
    with pytest.raises(orca.OrcaError, match="32"):
        orca.Store("store").put("deep", [{"x": deep}])
    with pytest.raises(InputValidationError, match="limit of 10,000"):
        orca.Store("store").put("wide", pl.DataFrame({f"c{at}": [1] for at in range(10_001)}))
    assert not Path("store").exists()


def test_a_missing_node_is_named_with_those_that_exist():
    lab.plain("store", [1]).run()
    with pytest.raises(NotFoundError, match="Did you mean 'out'"):
        orca.Store("store").read("lab", "outs")
