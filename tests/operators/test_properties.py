import os
from collections import Counter

import pytest

import orca_core as orca
from orca_core.model.indexing import positions
from orca_core.model.records import parse_token
from tests.operators.reference import CASES, Graph, plain, rank, rows_of

MORE = int(os.environ.get("ORCA_TEST_SEEDS", "1"))
"""Multiplies the number of seeds, for a longer search."""


def bag(rows):
    return Counter(tuple(frozenset(part.items()) for part in row) for row in rows)


def check_rows(graph):
    for kind, stream, expected in graph.steps:
        rows = rows_of(stream)
        assert bag(rows) == bag(expected(*map(rows_of, stream.upstreams))), kind
        order = [[rank(tags[name]) for name in sorted(tags)] for tags, _ in rows]
        assert order == sorted(order), kind


def check_order_is_canonical(stream):
    frame = stream._frame()
    shuffled = frame.take(positions(len(frame)).shuffle(seed=1))
    assert frame.identities().is_unique().all()
    assert shuffled.sorted().identities().equals(frame.identities())


def check_provenance(graph, stream):
    """The schema predicts the columns, and each token leads to a source cell with that value."""
    tags, data = stream.output_schema(all_info=True)
    assert stream.as_table(all_info=True).schema == (tags | data).to_arrow()

    def check(value, token):
        if isinstance(token, list):
            for pair in zip(value or (), token, strict=value is not None):
                check(*pair)
        elif token is not None and (source := parse_token(token))[0] in graph.tables:
            cells = [plain(row[source[2]]) for row in graph.tables[source[0]]]
            assert value in cells + [item for c in cells if isinstance(c, tuple) for item in c]

    for _, row in stream:
        for name, token in row.source_info().items():
            check(plain(row[name]), token)


@pytest.mark.parametrize("kind", CASES)
def test_an_operator_agrees_with_the_reference(kind):
    tried = 0
    for seed in range(6 * MORE):
        graph = Graph(f"{kind} {seed}")
        stream = graph.start()
        for before in ["group_by" if kind == "explode" else None, None][: seed % 3]:
            stream = graph.grow(stream, before)
        output = graph.grow(stream, kind)
        tried += output is not stream
        check_rows(graph)
        check_order_is_canonical(output)
        check_provenance(graph, output)
    assert tried >= 3


@pytest.mark.parametrize("seed", range(len(CASES) * MORE))
def test_stacked_operators_are_the_same_lazily_stored_and_replayed_after_edits(seed):
    def build(edit):
        graph = Graph(seed, edit)
        stream = graph.grow(graph.grow(graph.start()), list(CASES)[seed % len(CASES)])
        return graph, orca.AddResult(constant)(graph.grow(graph.grow(stream)))

    for edit, runner in enumerate(["synchronous", "async_channels", "synchronous"]):
        graph, lazy = build(edit)
        with orca.Pipeline("p", config=orca.PipelineConfig(runner)) as pipeline:
            _, stored = build(edit)
        pipeline.run(progress=False)
        assert orca.Store().read("p", stored.label).equals(lazy.to_polars())
    assert stored.as_table(all_info=True) == lazy.as_table(all_info=True)
    assert stored.content_hash() == lazy.content_hash()
    check_rows(graph)


@orca.function_pod
def constant() -> int:
    return 1


@pytest.mark.parametrize("kind", ["join", "merge_join", "union"])
def test_commuting_inputs_give_the_same_names_values_and_hashes(kind):
    for seed in range(6 * MORE):
        graph = Graph(f"{kind} {seed}")
        forth = graph.grow(graph.start(), kind)
        back = forth.producer(*reversed(forth.upstreams))
        assert forth.as_table(all_info=True) == back.as_table(all_info=True)
        assert forth.pipeline_hash() == back.pipeline_hash()
        assert forth.content_hash() == back.content_hash()
