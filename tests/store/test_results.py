import polars as pl
import pytest

import orca_core as orca
from orca_core.store.bucket import LocalBucket
from orca_core.store.results import EXECUTION, KEY, Results
from tests.store import lab


@pytest.fixture
def table():
    types = lab.double.pod.data_function.outputs.types
    return lambda: Results(orca.Store("store").bucket, "results/f/0", types)


def holds(rows):
    return rows[EXECUTION] >= 0


def commit(results, values, check=holds, execution=0):
    rows = [(key, value, None, 0.0, execution) for key, value in values.items()]
    return as_dict(results.commit(pl.DataFrame(rows, results.schema, orient="row"), check))


def lookup(results, *keys):
    return as_dict(results.lookup(pl.Series(keys, dtype=pl.UInt128), holds))


def as_dict(rows):
    return dict(rows.select(KEY, "y").iter_rows())


def test_the_earliest_commit_wins_for_both_writers(table):
    first, second = table(), table()
    assert lookup(first, 1, 2) == lookup(second, 2, 3) == {}
    assert commit(first, {1: 10, 2: 20}) == {1: 10, 2: 20}
    assert commit(second, {2: 21, 3: 31}) == {2: 20, 3: 31}
    assert lookup(table(), 1, 2, 3) == {1: 10, 2: 20, 3: 31}
    assert len(pl.read_delta("store/results/f/0")) == 3


def test_a_later_generation_wins_over_a_result_that_no_longer_held(table):
    commit(table(), {1: 10}, execution=5)
    commit(table(), {1: 11}, check=lambda rows: rows[EXECUTION] != 5)
    assert lookup(table(), 1) == {1: 11}


def test_a_commit_that_lands_unacknowledged_is_not_made_twice(table, monkeypatch):
    put = LocalBucket.put

    def unacknowledged(self, key, content, **options):
        return put(self, key, content, **options) and "_delta_log" not in key

    monkeypatch.setattr(LocalBucket, "put", unacknowledged)
    assert commit(table(), {1: 10}) == {1: 10}
    assert pl.read_delta("store/results/f/0")["y"].to_list() == [10]


def test_compaction_loses_nothing_for_a_writer_that_looked_before_it(table):
    early, busy = table(), table()
    commit(busy, {0: 0})
    assert lookup(early, 39) == {}
    for key in range(1, 40):
        commit(busy, {key: key})
    assert commit(early, {39: -1}) == {39: 39}
    assert lookup(early, *range(40)) == {key: key for key in range(40)}
    assert sum("_delta_log" not in name for name in lab.files("store")) < 16


def test_keys_that_share_a_half_are_told_apart(table):
    key, same_low, same_high = 2**127 + 2**63, 2**126 + 2**63, 2**127 + 1
    commit(writer := table(), {key: 10})
    assert lookup(writer, same_low, same_high) == lookup(table(), same_low, same_high) == {}
    assert commit(table(), {same_low: 20}) == {same_low: 20}
    assert lookup(table(), key, same_high) == {key: 10}
