import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from orca_core.model import indexing

KEYS = st.integers(0, 150) | st.none()


@given(
    st.lists(KEYS, max_size=3) | st.permutations(range(100)),
    st.lists(st.tuples(st.integers(0, 100), st.integers(0, 3), st.lists(KEYS, max_size=20))),
)
def test_keys_are_located_after_any_inserts_and_deletes(monkeypatch, among, splices):
    monkeypatch.setattr(indexing, "_SAMPLE", 4)
    keys = list(among)
    for at, removed, inserted in splices:
        keys[at : at + removed] = inserted
    found = indexing.locate(*(pl.Series(side, dtype=pl.UInt128) for side in (keys, among)))
    assert [None if at is None else among[at] for at in found] == [
        key if key in among else None for key in keys
    ]
