import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest

import orca_core as orca
from orca_core.errors import StoreError
from orca_core.store import leases
from tests.store import lab


@pytest.fixture
def store(monkeypatch):
    monkeypatch.setattr(leases, "_pause", lambda bucket: 0.01)
    lab.plain("store", [1]).run()
    return orca.Store("store")


def test_space_is_freed_while_a_run_is_active_and_the_run_loses_nothing(store):
    reached, resume = threading.Event(), threading.Event()

    @orca.function_pod(output_keys="size", version="1")
    def slow(blob: bytes) -> int:
        reached.set()
        assert resume.wait(60)
        return len(blob)

    lab.plain(store, [1], "obsolete", lab.draw).run()
    lab.plain(store, [1], "obsolete").run()
    lab.full(store, [1, 2]).run()
    with (pipeline := lab.full(store, [1, 2])):
        lab.render.pod(slow.pod(pipeline.wide).map_data({"size": "y"}), label="last")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(pipeline.run)
        try:
            assert reached.wait(60)
            lab.full(store, [8, 9, 10]).run()  # no head names what the active run rests on now
            freed = store.gc("0s")
        finally:
            resume.set()
        run_id = running.result().run_id
    assert freed.beside_runs and not lab.files("store/results/draw")
    assert lab.held("store", run=run_id) == lab.expected([1, 2]) and store.check().ok


def test_during_upkeep_a_run_keeps_its_claims_and_waits_for_new_ones(store):
    with ThreadPoolExecutor() as pool, store.writing():
        leases.claim(store.bucket, "old")
        with leases.upkeep(store.bucket) as claims:
            assert claims == {"old"}
            assert pool.submit(leases.claim, store.bucket, "old").result() is False
            waiting = [pool.submit(leases.claim, store.bucket, "new")]
            waiting.append(pool.submit(lab.plain(store, [2]).run))
            assert not wait(waiting, 0.2).done
        assert waiting[0].result() is True and waiting[1].result().computed == 1


def test_a_run_on_another_machine_counts_until_it_expires(store, monkeypatch):
    monkeypatch.setattr(leases, "PATIENCE", 0)
    key = f"{leases.LEASES}/runs/elsewhere-7-0.json"
    store.bucket.put_document(key, {"paused_for": [], "claims": []})
    with pytest.raises(StoreError, match="process 7 does not answer"):
        store.gc()
    os.utime(f"store/{key}", (time.time() - 2 * leases.EXPIRY,) * 2)
    assert not store.gc().beside_runs and not lab.files(f"store/{leases.LEASES}")


def test_a_run_that_was_taken_for_dead_stops(store, monkeypatch):
    with store.writing():
        next(Path("store", leases.LEASES, "runs").iterdir()).unlink()
        monkeypatch.setattr(leases, "EXPIRY", 0)
        with pytest.raises(StoreError, match="took it for dead"):
            leases.claim(store.bucket, "table")


def test_a_repair_does_not_start_beside_a_run(store, monkeypatch):
    monkeypatch.setattr(leases, "PATIENCE", 0)
    Path("store/heads/lab/out.json").write_text("?")
    with store.writing(), pytest.raises(StoreError, match="is still active"):
        store.check(repair=True)
