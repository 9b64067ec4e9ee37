from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import networkx as nx
import polars as pl
import pytest

import orca_core as orca


def numbers(values=(1, 2, 3), name="a"):
    return orca.DataFrameSource({"k": range(len(values)), "x": values}, "k", source_id=name)


@orca.function_pod(output_keys="y")
def scale(x: int, gain: int = 2) -> int:
    return x * gain


def above(stream, least):
    return stream.filter(pl.col("x") > least)


def test_a_tracker_compiles_what_was_called_and_what_that_rests_on():
    outside = numbers()
    with orca.GraphTracker() as tracker:
        scale.pod(outside)
        scale.pod(above(outside, 1))
        with orca.TRACKER_MANAGER.no_tracking():
            outside.batch()
        ThreadPoolExecutor(1).submit(outside.batch).result()
        assert orca.TRACKER_MANAGER.get_active_trackers() == (tracker,)
    graph = tracker.compile()
    assert set(graph.edges) == {
        ("a", "scale"),
        ("a", "polars_filter"),
        ("polars_filter", "scale_2"),
    }
    kinds = [type(graph.nodes[name]["node"]) for name in nx.shortest_path(graph, "a", "scale_2")]
    assert kinds == [orca.SourceNode, orca.OperatorNode, orca.FunctionNode]


def test_a_later_block_adds_to_the_pipeline():
    with orca.Pipeline("p") as pipeline:
        scale.pod(numbers())
    pipeline.run()
    with pipeline:
        scale.pod(pipeline.a, params={"gain": 3})
    report = pipeline.run()
    assert (report["scale"].computed, report["scale_2"].computed) == (0, 3)


def test_reusing_a_name_replaces_the_node_and_rewires_its_dependents():
    with orca.Pipeline("p") as pipeline:
        total = scale.pod(numbers(), label="y").group_by(label="total")
    with pipeline:
        numbers([5])
    assert total.column("y") == [[10]]
    with pipeline:
        scale.pod(pipeline.a, params={"gain": 3}, label="y")
    assert (total.column("y"), list(pipeline)) == ([[15]], ["a", "y", "total"])


@pytest.mark.parametrize("name", ["a", None])
def test_a_cell_without_labels_can_be_edited_and_run_again(name):
    pipeline = orca.Pipeline("p")

    def cell(values, least, gain):
        with pipeline:
            source = numbers(values, name)
            scale.pod(above(source, least), params={"gain": gain})
            scale.pod(source)
        assert sorted(pipeline) == sorted([name or "source", "polars_filter", "scale", "scale_2"])
        return pipeline.scale.column("y")

    assert cell([1, 2], 0, 2) == cell([1, 2], 0, 2) == [2, 4]
    assert cell([1, 3], 0, 2) == [2, 6]
    assert cell([1, 3], 1, 2) == [6]
    assert cell([1, 3], 1, 5) == [15]


def test_a_function_that_is_defined_again_replaces_its_node():
    with orca.Pipeline("p") as pipeline:
        source = numbers([1])
    for gain in (2, 3):
        cell = {}
        exec(f"def times(x: int) -> int: return x * {gain}", cell)
        with pipeline:
            orca.function_pod(cell["times"]).pod(source)
        assert (pipeline.times.column("times"), list(pipeline)) == ([gain], ["a", "times"])


def test_a_similar_call_in_a_later_block_never_changes_an_earlier_stream():
    def times(gain):
        return orca.function_pod("y", returns=int)(lambda x: x * gain).pod

    pipeline, kept = orca.Pipeline("p"), []
    for number in (1, 2):
        with pipeline:
            kept += [above(numbers(), number), times(number)(pipeline.a), numbers([number], None)]
    assert [stream.to_polars().to_series(1).to_list() for stream in kept] == [
        *([2, 3], [1, 2, 3], [1]),
        *([3], [2, 4, 6], [2]),
    ]


def test_a_similar_source_is_kept_while_something_rests_on_it():
    with orca.Pipeline("p") as pipeline:
        first = numbers([1], None)
    with pipeline:
        both = first.union(numbers([2], None))
    assert sorted(both.column("x")) == [1, 2]
    assert list(pipeline) == ["source", "source_2", "union"]


def test_clashes_and_cycles_are_refused():
    with orca.Pipeline("p") as pipeline:
        numbers().batch(label="b")
        numbers()
        with pytest.raises(orca.InputValidationError, match="Two different nodes are named 'a'"):
            numbers([9])
        with pytest.raises(orca.InputValidationError, match="Two different nodes are named 'b'"):
            pipeline.a.batch(label="b")
    with pipeline, pytest.raises(orca.InputValidationError, match="rest on itself"):
        pipeline.b.batch(label="b")


def test_a_header_takes_the_spelling_of_a_parameter_that_it_feeds_and_of_no_other():
    @orca.function_pod(output_keys="score")
    def rate(x: int) -> int:
        return x

    @orca.function_pod
    def grade(score: int) -> int:
        return score

    Path("a.csv").write_text("k,X ,Score\n1,2,3\n")
    with orca.Pipeline("p"):
        source = orca.CSVSource("a.csv", "k")
        grades = [
            grade.pod(s) for s in (orca.AddResult(rate)(source), source.join(rate.pod(source)))
        ]
        grades.append(grade.pod(rate.pod(source)))
    assert source.keys()[1] == ("x", "Score")
    assert [stream.column("grade") for stream in grades] == [[2]] * 3


def test_a_chain_deeper_than_the_recursion_limit():
    with orca.GraphTracker():
        stream = numbers()
        for number in range(1100):
            stream = stream.map_data({"x": "x"}, label=f"n{number}")
    assert stream.column("x") == [1, 2, 3]
