import json
import shutil
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest

import orca_core as orca
from orca_core.errors import DamagedStoreError, NotFoundError
from tests.store import lab

XS = [1, 2, 3, 4]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    for xs in ([1, 2, 9], XS[:3], XS):
        lab.full(folder, xs).run()
        if len(xs) == 3:
            orca.Store(folder).gc("0s")
    return folder


def flip(path):
    content = bytearray(path.read_bytes())
    content[len(content) * 3 // 4] ^= 1
    path.write_bytes(content)


def current(pattern):
    return max(Path("store").glob(pattern), key=lambda path: path.stat().st_mtime_ns).absolute()


# With each kind of file, the only calls that its loss may cost.
KINDS = {
    "orca.json": [],
    "snapshots/*": [],
    "filelists/*": [],
    "sources/**/*-*.parquet": [],
    "nodes/**/*-*.parquet": [],
    "derived/**/*-*.parquet": [],
    "operators/**/*-*.parquet": [],
    "results/double/*/*.parquet": [("double", 4)],
    "values/**/*-*.parquet": [("widen", 8)],
    "files/*/*": [("render", 8)],
    "executions/*": [("render", 8)],
    "results/double/*/_delta_log/*.checkpoint.parquet": [],
    "sources/**/_delta_log/*.json": [],
}
CASES = [(kind, harm) for kind in KINDS for harm in (flip, Path.unlink)]
CASES += [(k, flip) for k in ("heads/lab/out.json", "runs/*/*", "digests/*/*", "derived/**/*.json")]
CASES += [("results/double/*/_delta_log/_last_checkpoint", flip)]


@pytest.mark.parametrize(("kind", "harm"), CASES)
def test_damage_is_named_never_served_and_repaired(sound, kind, harm):
    store = orca.Store(shutil.copytree(sound, "store"))
    harm(path := current(kind))
    if not kind.startswith("files"):  # a reader gets those as paths
        with suppress(DamagedStoreError):
            assert lab.held("store") == lab.expected(XS)

    found = store.check()
    assert not found.ok and json.dumps(found.to_dict())
    named = path.with_name("_last_checkpoint") if "checkpoint" in kind else path
    assert str(named) in str(found)

    assert store.check(repair=True).ok and store.check().problems == ()
    lab.calls()
    lab.full(store, XS).run()
    assert lab.calls() == KINDS.get(kind, [])
    assert lab.held("store") == lab.expected(XS)
    assert sorted(pl.read_delta("store/derived/lab/shown")["y"]) == [2, 4, 6, 8]


def test_a_run_refuses_a_damaged_result(sound):
    shutil.copytree(sound, "store")
    flip(path := current("results/double/*/*.parquet"))
    with pytest.raises(DamagedStoreError, match=f"{path.name} is damaged.*--repair"):
        lab.plain("store", XS, "other").run()


def test_a_run_replaces_a_damaged_output_file_unaided(sound):
    shutil.copytree(sound, "store")
    flip(current("files/*/*"))
    assert lab.full("store", XS).run().computed == 1
    assert lab.held("store") == lab.expected(XS)


def test_gc_removes_nothing_from_a_store_whose_references_are_damaged(sound):
    shutil.copytree(sound, "store")
    flip(current("heads/lab/wide.json"))
    before = lab.files("store")
    with pytest.raises(DamagedStoreError):
        orca.Store("store").gc("0s")
    assert lab.files("store") == before


def test_a_gap_in_a_log_is_found_and_closed():
    for x in range(3):
        lab.plain("store", [x]).run()
    current(f"results/**/{1:020}.json").unlink()
    assert f"{1:020}.json" in str(orca.Store("store").check(repair=True))
    assert lab.plain("store", [0, 1, 2]).run().computed == 0
    assert len(pl.read_delta(current("results/double/*"))) == 3


@pytest.mark.parametrize("kind", ["nodes/**/*-*.parquet", "heads/lab/out/1.json"])
def test_the_other_partitions_do_not_pass_for_the_whole_node(kind):
    pipeline = lab.plain(store := orca.Store("store"), XS)
    for part in "01":
        pipeline.run(partition=orca.Partition("part", part))
    flip(current(kind))
    store.check(repair=True)
    with pytest.raises(NotFoundError, match=r"partitions \['1'\]"):
        store.read("lab", "out")
    assert pipeline.run(partition=orca.Partition("part", "1")).computed == 0
    assert len(store.read("lab", "out")) == 4


def test_a_lost_dataset_is_named_and_can_be_put_again():
    (store := orca.Store("store")).put("ages", ages := pl.DataFrame({"age": [1]}))
    flip(current("datasets/**/*-*.parquet"))
    assert "Dataset 'ages' is lost" in str(store.check(repair=True))
    store.put("ages", ages)
    assert store.check().ok and len(orca.DatasetSource(store, "ages").to_polars()) == 1
