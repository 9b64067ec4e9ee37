import json
import time
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest

import orca_core as orca
from orca_core.errors import InputValidationError, NotFoundError
from orca_core.store.replay import Replay
from tests.store import lab


@pytest.fixture
def store():
    lab.calls()
    return orca.Store("store")


def results(name):
    return sum(len(pl.read_delta(table)) for table in Path("store/results", name).glob("*"))


def test_it_frees_what_only_old_runs_need_and_nothing_else(store):
    old = lab.full(store, [1, 2, 3]).run()
    between = time.time()
    kept = lab.full(store, [1, 2, 4]).run()
    lab.full(store, [1, 2, 5]).run()
    assert {part.kind for part in store.gc().parts if part.bytes} == {"derived"}
    assert lab.held(store.url, run=old.run_id) == lab.expected([1, 2, 3])

    assert store.gc(timedelta(seconds=time.time() - between)).bytes > 0
    assert (results("double"), len(list(Path("store/files").iterdir()))) == (4, 4)
    assert lab.held(store.url, run=kept.run_id) == lab.expected([1, 2, 4])
    with pytest.raises(NotFoundError):
        store.read("lab", "out", run=old.run_id)

    store.gc("0s")
    assert store.gc("0s").files == 0 and store.check().ok
    lab.calls()
    assert lab.full(store, [1, 2, 5], name="other").run().computed == 0
    lab.full(store, [1, 2, 3]).run()
    assert lab.calls() == [("double", 3), ("render", 6), ("widen", 6)]
    assert lab.held(store.url) == lab.expected([1, 2, 3])


def test_a_dry_run_changes_nothing_and_foretells_the_real_one(store):
    for xs in (list(range(10, 60)), [7]):
        lab.full(store, xs).run()
    before, size = lab.files("store"), store.du().bytes
    foretold = store.gc("0s", dry_run=True)
    assert lab.files("store") == before and "Would free" in str(foretold)
    assert store.gc("0s").parts == foretold.parts
    assert store.du().bytes < size
    assert len(list(Path("store/values").rglob("*-*.parquet"))) == 1
    assert json.loads(json.dumps(foretold.to_dict()))["dry_run"] is True


def test_du_adds_up_and_names_the_owners(store):
    lab.full(store, [1, 2]).run()
    store.put("ages", pl.DataFrame({"age": [1]}))
    usage = store.du()
    assert usage.bytes == sum(map(len, lab.files("store").values()))
    named = {(part.kind, part.name) for part in usage.parts}
    assert named >= {("values", "widen"), ("nodes", "lab/out"), ("sources", "lab/numbers")}
    assert named >= {("results", "double"), ("datasets", "ages"), ("files", "")}


def test_partitions_failures_logs_and_cumulative_sources_survive(store):
    for part in "01":
        lab.plain(store, [1, 2, 3], name="parts").run(partition=orca.Partition("part", part))
    with pytest.raises(orca.RowsFailedError):
        lab.plain(store, [-1], name="failing").run()

    def cumulative(xs, cache_mode):
        with (pipeline := orca.Pipeline("history", store)):
            lab.numbers(xs, mode="cumulative").filter(pl.col("x") > 0, label="all")
            orca.DictSource([{"x": xs[0]}], source_id="last").map_data(
                {"x": "z"}, label="log", cache_mode=cache_mode
            )
        pipeline.run()
        store.gc("0s")
        return sorted(store.read("history", "all")["x"]), sorted(store.read("history", "log")["z"])

    cumulative([1], "log"), cumulative([2], "log")
    assert cumulative([3], "replay") == ([1, 2, 3], [1, 2])
    assert sorted(store.read("parts", "out")["y"]) == [2, 4, 6]
    assert "negative" in store.errors("failing", "out")["error"][0]
    assert store.check().ok


def test_unpublished_results_are_kept_while_they_are_recent(store):
    lab.plain(store, [1, 2, 3]).run(limit=2)
    store.gc("1h")
    assert results("double") == 2
    store.gc("0s")
    assert results("double") == 0


def test_unfinished_work_is_kept_whole_while_it_goes_on(store):
    lab.plain(store, [1, 2, 3]).run(limit=1)
    between = time.time()
    lab.plain(store, [1, 2, 3]).run(limit=2)
    store.gc(timedelta(seconds=time.time() - between))
    assert results("double") == 2


def test_the_finished_rows_of_a_node_that_still_fails_are_kept_however_old(store):
    with pytest.raises(orca.RowsFailedError):
        lab.plain(store, [1, 2, -1]).run()
    store.gc("0s")
    assert lab.plain(store, [1, 2, 3]).run().computed == 1


def test_results_that_others_use_are_kept(store):
    lab.full("own", [1, 2], function_database=store).run()
    cached = orca.CachedDataFunction(lab.draw.pod.data_function, store)
    drawn = cached.call({"x": 1})["noise"]
    store.gc("0s"), orca.Store("own").gc("0s")
    lab.calls()
    assert lab.held("own") == lab.expected([1, 2]) and orca.Store("own").check().ok
    lab.full("another", [1, 2], function_database=store).run()
    assert cached.call({"x": 1})["noise"] == drawn
    assert lab.calls() == []


def test_adopted_results_are_kept_until_they_are_taken_over(store):
    @orca.function_pod(output_keys="y", version="2")
    def double(x: int) -> int:
        return 0

    lab.plain(store, [1, 2]).run()
    (edited := lab.plain(store, [1, 2], function=double)).adopt("out")
    store.gc("0s")
    assert edited.run().computed == 0
    store.gc("0s")
    assert len(list(Path("store/results/double").iterdir())) == 1
    assert not lab.files("store/adoptions") and results("double") == 2


def test_a_result_that_its_next_generation_replaced_is_freed(store):
    @orca.function_pod(output_keys="page", version="1")
    def copy(x: int) -> orca.File:
        (path := orca.output_dir() / "copy").write_text(Path("setting").read_text())
        return orca.File(path)

    for text in "abc":
        Path("setting").write_text(text)
        lab.plain(store, [1], function=copy).run()
    store.gc("0s")
    assert list(lab.files("store/files").values()) == [b"c"]
    assert lab.plain(store, [1], "other", copy).run().computed == 0


def test_only_bound_datasets_are_kept(store):
    for age in (1, 2):
        store.put("ages", pl.DataFrame({"age": [age]}))
    store.gc("0s")
    assert len(list(Path("store/datasets/tables").iterdir())) == 1
    assert orca.DatasetSource(store, "ages").to_polars()["age"].to_list() == [2]
    store.put("ages", pl.DataFrame({"age": [1]}))
    assert orca.DatasetSource(store, "ages").to_polars()["age"].to_list() == [1]


def test_leftovers_go_and_strangers_stay(store):
    lab.plain(store, [1]).run()
    table = next(Path("store/results/double").iterdir())
    orphans = [table / f"{'0' * 8}-{'0' * 32}.parquet", table / f".{'0' * 16}.tmp"]
    orphans.append(Path(f"store/files/{'0' * 32}/half-written"))
    strangers = [Path("store/notes/mine.json"), Path("store/files/mine.txt")]
    for path in (*orphans, *strangers):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("?")
    store.gc()
    assert [path for path in (*orphans, *strangers) if path.exists()] == strangers
    assert not lab.files("store/.locks")


def test_a_reader_whose_snapshot_is_collected_reads_the_next(store, monkeypatch):
    lab.plain(store, [1, 2, 3]).run()
    values = Replay.values

    def overtaken(self, *arguments):
        monkeypatch.setattr(Replay, "values", values)
        lab.plain(store, [5, 6, 7]).run()
        store.gc("0s")
        return values(self, *arguments)

    monkeypatch.setattr(Replay, "values", overtaken)
    assert sorted(store.read("lab", "out")["y"]) == [10, 12, 14]


@pytest.mark.parametrize("keep", ["30", "-1d", "soon", 30, timedelta(days=-1)])
def test_a_time_needs_its_unit(store, keep):
    with pytest.raises(InputValidationError, match="such as '30d'"):
        store.gc(keep)


@pytest.mark.parametrize("upkeep", ["gc", "du", "check"])
def test_upkeep_makes_no_store(store, upkeep):
    with pytest.raises(NotFoundError, match="no store"):
        getattr(store, upkeep)()
    assert not Path("store").exists()


@pytest.mark.parametrize("partition", [None, orca.Partition("part", "0")])
def test_an_unpublished_node_keeps_its_results_until_gc(store, partition):
    pipeline = lab.plain(store, [1])
    pipeline.run(partition=partition)
    store.unpublish("lab", "out")
    with pytest.raises(NotFoundError):
        store.read("lab", "out")
    with pytest.raises(NotFoundError, match=r"not published.*numbers"):
        store.unpublish("lab", "out")
    pipeline.run(partition=partition)
    assert (store.read("lab", "out")["y"].to_list(), lab.calls()) == ([2], [("double", 1)])
    store.unpublish("lab", "out")
    store.gc("0s")
    assert (results("double"), store.check().ok) == (0, True)
    assert store.read("lab", "numbers")["x"].to_list() == [1]
