import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from orca_core.model.locations import Place
from orca_core.store import chains
from orca_core.store.bucket import MEMORY, open_bucket
from orca_core.store.chains import Chain, Segment, compare, whole_segment
from orca_core.store.delta import write_file

VALUES = st.sampled_from([0.0, -0.0, 1.0, float("nan"), None])
EDITS = st.dictionaries(st.integers(0, 60), VALUES | st.just("remove"), max_size=5)
SCHEMA = {"key": pl.Int64, "value": pl.Float64, "inner": pl.Struct({"all": pl.List(pl.Float64)})}


def table_of(rows):
    made = [(key, rows[key], {"all": [rows[key]]} if key % 7 else None) for key in sorted(rows)]
    return pl.DataFrame(made, SCHEMA, orient="row")


@settings(max_examples=30)
@given(
    st.sampled_from([0, 3, 48]), st.lists(EDITS, min_size=3, max_size=9), st.sampled_from([0, 4])
)
def test_every_state_of_a_chain_reads_back_exactly(monkeypatch, size, history, tiny):
    monkeypatch.setattr(chains, "_TINY", tiny)
    monkeypatch.setattr(chains, "_SMALL", 4 * tiny)
    monkeypatch.setattr(chains, "_LARGE", 20)
    monkeypatch.setattr(chains, "_MAX_SEGMENTS", 5)
    bucket, rows = open_bucket(Place(MEMORY)), dict.fromkeys(range(size), 0.0)
    segments = [Segment(write_file(bucket, "t", whole_segment(table_of(rows)))[0], size, 0)]
    for edits in history:
        chain = Chain(bucket, "t", segments, list(SCHEMA))
        rows = {key: value for key, value in (rows | edits).items() if value != "remove"}
        new = table_of(rows)
        segments, segment, added = chain.extend(new, compare(chain.table, new))
        segments.append(Segment(write_file(bucket, "t", segment)[0], added, len(segment) - added))
        assert repr(Chain(bucket, "t", segments, list(SCHEMA)).table.rows()) == repr(new.rows())
        assert len(segments) <= 5
        assert sum(each.added for each in segments) <= 1.5 * len(new) + 1


def test_an_edit_writes_only_what_changed():
    bucket, old = open_bucket(Place(MEMORY)), dict.fromkeys(range(1, 1000), 0.0)
    first = Segment(write_file(bucket, "t", whole_segment(table_of(old)))[0], len(old), 0)
    chain, new = Chain(bucket, "t", [first], list(SCHEMA)), table_of(old | {0: 1.0, 500: -0.0})
    kept, segment, added = chain.extend(new, compare(chain.table, new))
    assert (kept, len(segment), added) == ([first], 3, 2)
