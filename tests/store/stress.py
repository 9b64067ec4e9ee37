"""Kill runs at random moments, and race them beside a reader and upkeep. Any fault raises.

python -m tests.store.stress --kills 200 --rounds 50
"""

import argparse
import multiprocessing
import os
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import count

import orca_core as orca
from orca_core.errors import NotFoundError
from tests.store import lab

# Children fork from a process that has imported the library and never used it, to start quickly.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["orca_core.api", "filelock", "psutil"])
WRITERS = 8


def edition(number):
    """Inputs that share some rows with those of the edition before."""
    return [2, 3, 100 + number // 2, 10_000 + number, *range(20_000, 20_000 + number % 3)]


def edit_for_ever(store, latest, started):
    started.set()
    for number in count(latest.value + 1):
        latest.value = number
        lab.full(store, edition(number)).run(progress=False)
        if number % 2:
            orca.Store(store).gc("0s")


def survive_kills(folder, kills, seed=0):
    """After each kill, every node shows one whole edition, and the next run is right."""
    rng, tally, window = random.Random(seed), Counter(), 1.0
    for kill in range(kills):
        if kill % 10 == 0:
            store, latest, settled = f"{folder}/killed-{kill}", PROCESSES.RawValue("i", 0), None
        before, started = latest.value, PROCESSES.Event()
        victim = PROCESSES.Process(target=edit_for_ever, args=(store, latest, started))
        victim.start()
        assert started.wait(120)
        time.sleep(rng.random() * window)
        assert victim.is_alive(), "the run failed before it was killed"
        victim.kill()
        victim.join()

        editions = [lab.expected(edition(number)) for number in range(before, latest.value + 1)]
        if settled:
            held = lab.held(store)
            assert all(any(each[k] == rows for each in editions) for k, rows in held.items()), held
            tally["left nodes at different editions"] += held not in editions
        if orca.Store(store).exists():
            assert (checked := orca.Store(store).check()).ok, checked
        began = time.perf_counter()
        settled = lab.full(store, edition(latest.value)).run(progress=False)
        assert lab.held(store) == editions[-1]
        tally["left work for the next run"] += settled["pages"].status == "updated"
        if settled.computed:  # cover about two runs, however busy the machine is
            window = 3 * (time.perf_counter() - began)
        tally["kills"] += 1
    return tally


def write(store, role, number, start):
    """Three run one pipeline, three run their own on overlapping rows, and two run a partition."""
    name = "same" if role < 3 else "parts" if role > 5 else f"own{role}"
    xs = [*range(number * 6, number * 6 + 12), *([1000 + role] if 3 <= role <= 5 else [])]
    with (pipeline := orca.Pipeline(name, store)):
        drawn = lab.draw.pod(lab.numbers(xs), label="drawn")
        lab.widen.pod(drawn.map_data({"noise": "y"}), label="wide")
    part = str(role % 2) if name == "parts" else None
    time.sleep(max(start - time.time(), 0))
    report = pipeline.run(partition=part and orca.Partition("part", part), progress=False)
    rows = orca.Store(store).read(name, "drawn", partition=part)
    blobs = orca.Store(store).read(name, "wide", partition=part)["blob"].to_list()
    wanted = [at for at in range(len(xs)) if part is None or str(at % 2) == part]
    assert sorted(rows["at"]) == wanted
    assert blobs == [b"%d;" % noise * 50 for noise in rows["noise"]]
    pairs = {(xs[at], noise) for at, noise in rows.select("at", "noise").iter_rows()}
    return name, report["drawn"].computed, pairs


def look_after(store, collects, stop):
    """Read, or collect, until the file `stop` appears. Gives how often."""
    done = 0
    while not os.path.exists(stop):
        try:
            if collects:
                orca.Store(store).gc("0s")
            else:
                blobs = orca.Store(store).read("same", "wide")["blob"]
                assert len(blobs) == 12 and all(blob.count(b";") == 50 for blob in blobs)
            done += 1
        except NotFoundError:  # the store is new, and nothing is published yet
            pass
        time.sleep(0.3 if collects else 0.05)
    return done


def survive_races(folder, rounds, url=None):
    """All writers finish with all their rows, and agree on every random result."""
    tally = Counter()
    with ProcessPoolExecutor(WRITERS + 2, PROCESSES) as pool:
        for number in range(rounds):
            store, stop = f"{url or folder}/raced-{number // 3}", f"{folder}/stop-{number}"
            others = [pool.submit(look_after, store, collects, stop) for collects in (False, True)]
            start = time.time() + 0.1
            writers = [pool.submit(write, store, role, number, start) for role in range(WRITERS)]
            try:
                outcomes = [writer.result() for writer in writers]
            finally:
                open(stop, "w").close()
            tally.update(reads=others[0].result(), collections=others[1].result(), rounds=1)
            pairs = set().union(*(pairs for _, _, pairs in outcomes))
            assert len(pairs) == len(dict(pairs)) == 15, "runs disagree on a result"
            assert sum(calls > 0 for name, calls, _ in outcomes if name == "same") <= 1
            assert len(orca.Store(store).read("parts", "wide")) == 12
            assert (checked := orca.Store(store).check()).ok, checked
            fresh = 6 if number % 3 else 15
            tally["calls that lost a race"] += sum(calls for _, calls, _ in outcomes) - fresh
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--url", help="race below this object store prefix, not on the disk")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tally = survive_kills(folder, options.kills, options.seed)
        tally.update(survive_races(folder, options.rounds, options.url))
    print(*(f"{name}: {number}" for name, number in tally.items()), sep="\n")
    print("No row was wrong or missing.")


if __name__ == "__main__":
    main()
