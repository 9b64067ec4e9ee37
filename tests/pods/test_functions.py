import asyncio
import copy
import functools
import pickle
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
import pydantic
import pytest
from numpy.typing import NDArray

import orca_core as orca
from orca_core import InputValidationError
from orca_core.functions.constants import read_only

CALLS = []


@pytest.fixture(autouse=True)
def _no_calls_yet():
    CALLS.clear()


def numbers(values=(1, 2, 3), name="x"):
    return orca.DataFrameSource({"k": range(len(values)), name: values}, "k", source_id=name)


def data_of(stream):
    return [dict(data) for _, data in stream]


@orca.function_pod(output_keys="y")
def scale(x: float, gain: float = 2.0) -> float:
    CALLS.append(x)
    return x * gain


@dataclass
class Box:
    low: int
    high: int


class Span(NamedTuple):
    low: int
    high: int


class Limits(TypedDict):
    low: int
    high: NotRequired[int]


class Range(pydantic.BaseModel):
    low: int
    high: int


@pytest.mark.parametrize(
    ("returns", "value", "keys", "expected"),
    [
        (int, 1, None, {"make": 1}),
        (int, 1, ["a"], {"a": 1}),
        (tuple[int, str], (1, "b"), ["a", "b"], {"a": 1, "b": "b"}),
        (tuple[int, str], (1, "b"), "a", {"a": (1, "b")}),
        (tuple[int, int] | None, None, ["a", "b"], {"a": None, "b": None}),
        (dict[str, int], {"b": 2, "a": 1}, ["a", "b"], {"a": 1, "b": 2}),
        (dict[str, int], {"b": 2}, "a", {"a": {"b": 2}}),
        ({"a": int, "b": str}, {"a": 1, "b": "b"}, None, {"a": 1, "b": "b"}),
        (Box, Box(1, 2), None, {"low": 1, "high": 2}),
        (Box, Box(1, 2), "box", {"box": Box(1, 2)}),
        (Box, Box(1, 2), ["high"], {"high": 2}),
        (Box, Box(1, 2), ["a", "b"], {"a": 1, "b": 2}),
        (Span, Span(1, 2), ["high", "low"], {"high": 2, "low": 1}),
        (Limits, {"low": 1}, None, {"low": 1, "high": None}),
        (Range, Range(low=1, high=2), None, {"low": 1, "high": 2}),
    ],
)
def test_each_way_of_declaring_outputs(returns, value, keys, expected):
    def make(x):
        return value

    function = orca.PythonDataFunction(make, keys, returns=returns)
    assert data_of(orca.FunctionPod(function)(numbers([1]))) == [expected]
    assert dict(function.call({"x": 1})) == expected


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: orca.function_pod(lambda x: x), "Add a return annotation"),
        (lambda: orca.function_pod(["a", "b"], returns=int)(lambda x: x), "is one value"),
        (lambda: orca.function_pod(returns=tuple[int, int])(lambda x: x), "returns 2 values"),
        (lambda: orca.function_pod(output_key="y"), "Did you mean 'output_keys'"),
        (lambda: orca.FunctionPod(abs), "takes a data function"),
        (lambda: scale.pod(numbers(), gain=3), r"params=\{'gain'"),
        (lambda: scale.pod(numbers(), params={"gian": 3}), "Did you mean 'gain'"),
        (lambda: scale.pod(numbers(), params={"gain": "3"}), r"params\['gain'\]"),
        (lambda: scale.pod(numbers(name="z")), "matches no data column"),
        (lambda: scale.pod(numbers().data_as_tags("x")), "names a tag.*TagsAsData"),
        (lambda: scale.pod(numbers(["1"])), "does not fit its column"),
        (lambda: orca.AddResult(scale)(numbers().join(numbers(name="y"))), "named 'y'"),
    ],
)
def test_mistakes_are_refused_before_any_call(call, message):
    with pytest.raises(InputValidationError, match=message):
        call()
    assert CALLS == []


def test_a_parameter_takes_a_constant_then_a_column_then_its_default():
    gains = numbers([10, 10, 10], "gain")
    assert scale.pod(numbers()).column("y") == [2, 4, 6]
    assert scale.pod(numbers(), gains).column("y") == [10, 20, 30]
    assert scale.pod(numbers(), gains, params={"gain": 3}).column("y") == [3, 6, 9]
    assert scale(1, gain=5) == 5


@pytest.mark.parametrize(
    "values",
    [(None, 0), ([1], [2]), ({"a": [1]}, {"a": [2]}), ({1}, {2}), (np.ones(2), np.zeros(2))],
    ids=str,
)
def test_any_constant_reaches_the_function_and_its_key(values):
    @orca.function_pod
    def same(x: int, given, kind: str) -> str:
        CALLS.append(x)
        return f"{copy.deepcopy(given)} {kind in [cls.__name__ for cls in type(given).__mro__]}"

    for value in (*values, copy.deepcopy(values[0])):
        with orca.Pipeline("p"):
            result = same.pod(numbers([1]), params={"given": value, "kind": type(value).__name__})
        assert result.column("same") == [f"{value} True"]
    assert CALLS == [1, 1]


@pytest.mark.parametrize("value", [[[0]], [{0: 0}], [np.zeros(1)]], ids=str)
def test_a_call_cannot_change_a_constant_under_the_other_rows(value):
    @orca.function_pod
    def tally(x: int, seen) -> int:
        seen[0][0] += x
        return seen[0][0]

    with pytest.raises(orca.RowsFailedError, match=r"Change a copy|read-only"):
        tally.pod(numbers(), params={"seen": value}).run()
    assert value[0][0] == 0


def test_a_constant_stays_read_only_in_a_worker_and_its_copies_are_plain():
    shipped = pickle.loads(pickle.dumps(read_only({"a": [1]})))
    with pytest.raises(InputValidationError):
        shipped["a"].append(2)
    copied = copy.deepcopy(shipped)
    copied["a"].append(2)
    assert (shipped, copied) == ({"a": [1]}, {"a": [1, 2]})


def test_several_inputs_go_through_the_handler():
    pod = orca.FunctionPod(scale, multi_stream_handler=orca.Union())
    other = orca.DictSource([{"k": 9, "x": 9}], "k")
    assert pod(numbers(), other).column("y") == [2, 4, 6, 18]
    assert pod.output_schema(numbers(), other) == ({"k": int}, {"y": float})


def test_lambdas_partials_methods_and_decorators():
    def by_keyword(function):
        @functools.wraps(function)
        def wrapper(**arguments):
            return function(**arguments)

        return wrapper

    def add(x: int, more: int = 1) -> int:
        return x + more

    def only_by_position(x: int, /) -> int:
        return x + 1

    class Adder:
        more = 1

        def __call__(self, x: int) -> int:
            return x + self.more

    forms = [lambda x: x + 1, functools.partial(add, more=1), by_keyword(add), only_by_position]
    for form in (*forms, Adder(), Adder().__call__, functools.cache(by_keyword(add))):
        function = orca.PythonDataFunction(form, "y", returns=int)
        assert function.name.isidentifier()
        assert orca.FunctionPod(function)(numbers()).column("y") == [2, 3, 4]
        assert function.call({"x": 1})["y"] == 2


def test_a_decorated_method_belongs_to_its_instance():
    @dataclass
    class Model:
        gain: int

        @orca.function_pod
        def predict(self, x: int) -> int:
            return x * self.gain

    assert Model(2).predict(4) == 8
    for gain in (2, 3):
        with orca.Pipeline("p"):
            predictions = Model(gain).predict.pod(numbers([1]))
        assert predictions.column("predict") == [gain]


def test_batches_of_typed_arrays():
    @orca.function_pod(batch_size=2)
    def half(x: NDArray[np.float32]) -> NDArray[np.float32]:
        CALLS.append((x.dtype, x.shape))
        return x / 2

    @orca.function_pod(batch_size=3, returns=np.ndarray)
    def embed(half: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.stack([half, half], axis=1)

    @orca.function_pod(batch_size=3)
    def total(embed: NDArray[np.float32]) -> NDArray[np.float32]:
        CALLS.append((embed.dtype, embed.shape))
        return embed.sum(axis=1)

    totals = total.pod(embed.pod(half.pod(numbers())))
    assert totals.column("total") == [1, 2, 3]
    assert totals.to_polars()["total"].to_numpy().dtype == np.float32
    assert [(np.float32, (2,)), (np.float32, (1,)), (np.float32, (3, 2))] == CALLS


def test_rows_are_computed_as_they_are_asked_for_and_only_once():
    twice = scale.pod(scale.pod(numbers(range(1, 40, 2))).map_data({"y": "x"}))
    once = orca.AddResult(scale)(numbers(range(20)).filter(where={"k": range(1, 20)}))
    assert CALLS == []
    rows = iter(once)
    assert (dict(next(rows)[1]), CALLS) == ({"x": 1, "y": 2}, [1])
    later = list(islice(rows, 5))
    assert later[-1][1].source_info()["x"] == "x::k=6::x"
    assert len(CALLS) < 19
    assert [data["x"] for _, data in (*later, *rows)] == list(range(2, 20))
    assert (len(once.to_polars()), CALLS) == (19, list(range(1, 20)))
    assert [data["y"] for _, data in twice] == list(range(4, 160, 8))


def test_a_lazy_stream_follows_its_file(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("k,x\n1,1\n2,2\n")
    total = scale.pod(orca.CSVSource(path, "k")).group_by()
    assert total.column("y") == [[2, 4]]
    path.write_text("k,x\n1,1\n2,5\n")
    assert (total.column("y"), CALLS) == ([[2, 10]], [1, 2, 5])
    assert not (tmp_path / ".orca").exists()


def test_a_source_in_memory_keeps_the_rows_that_it_was_given():
    values = np.arange(3)
    source = orca.DataFrameSource({"x": values})
    values[0] = 9
    assert source.column("x") == [0, 1, 2]


def test_add_result_equals_its_decomposition():
    source = numbers()
    fused, apart = orca.AddResult(scale).process(source), source.join(scale.pod(source))
    assert fused.as_table(columns={"source": True}) == apart.as_table(columns={"source": True})
    assert fused.pipeline_hash() == apart.pipeline_hash()
    assert fused.content_hash() == apart.content_hash()
    untagged = orca.AddResult(scale)(source.drop_tag_columns("k"))
    assert untagged.to_polars().rows() == [(1, 2), (2, 4), (3, 6)]


def test_the_two_hashes_of_streams_and_pods():
    first, second = scale.pod(numbers([1])), scale.pod(numbers([2]))
    assert first.pipeline_hash() == second.pipeline_hash()
    assert first.content_hash() != second.content_hash()
    assert first.pipeline_hash() != scale.pod(numbers([1]), params={"gain": 3}).pipeline_hash()
    assert first.identity_structure() == (scale.pod, (numbers([1]).content_hash(),))
    assert (first.producer, numbers().producer) == (scale.pod, None)
    retrying = orca.FunctionPod(scale, retries=2)
    assert retrying.content_hash() == scale.pod.pipeline_hash()
    assert orca.AddResult(scale).content_hash() != scale.pod.content_hash()
    assert scale.pod.data_function.identity_structure()[0][::3] == ("scale", "python.function.v0")
    assert CALLS == []


def test_every_column_option_adds_its_own_columns():
    stream = scale.pod(numbers([1, 1]))
    added = {
        option: stream.as_table(columns={option: True}).drop_columns(["k", "y"]).to_pydict()
        for option in vars(orca.ColumnConfig())
    }
    assert {option: [n.partition("::")[0] for n in names] for option, names in added.items()} == {
        "meta": ["__record_id"],
        "context": ["_context_key"],
        "source": ["_source_y"],
        "system_tags": ["_tag_source_id", "_tag_record_id"],
        "content_hash": ["_content_hash"],
        "sort_by_tags": [],
    }
    assert len(set(added["meta"]["__record_id"])) == 2
    hashes = [data.content_hash().to_string() for _, data in stream]
    assert added["content_hash"]["_content_hash"] == hashes


def test_a_cached_data_function_shares_results_with_pods():
    cached = orca.CachedDataFunction(scale.pod.data_function, "results")
    assert cached.call({"x": 1})["y"] == asyncio.run(cached.async_call({"x": 1.0}))["y"] == 2
    assert orca.FunctionPod(cached)(numbers([1, 2])).column("y") == [2, 4]
    assert CALLS == [1, 2]


def test_a_subclass_of_data_function_base_in_a_pod():
    class Shift(orca.DataFunctionBase):
        input_schema, output_schema = orca.Schema(x=int), orca.Schema(y=int)

        def __init__(self, by):
            self.by = by

        def direct_call(self, data):
            CALLS.append(data["x"])
            return orca.Data({"y": data["x"] + self.by})

    for by, executor in [(1, None), (1, orca.ThreadExecutor()), (5, None)]:
        pod = orca.FunctionPod(Shift(by))
        pod.executor = executor
        with orca.Pipeline("p"):
            shifted = pod(numbers([1]))
        assert shifted.column("y") == [1 + by]
    assert CALLS == [1, 1]


def test_an_overridden_direct_call_is_what_a_pod_calls():
    class Negated(orca.PythonDataFunction):
        def direct_call(self, data):
            return orca.Data({"y": -super().direct_call(data)["y"]})

    assert orca.FunctionPod(Negated(scale, "y"))(numbers([1])).column("y") == [-2]


def test_a_stream_shows_its_columns_without_computing():
    stream = scale.pod(numbers(), label="<b>")
    assert "'<b>'" in repr(stream)
    assert ["y", "data", "float64"] in [line.split() for line in repr(stream).splitlines()]
    assert "&lt;b&gt;" in stream._repr_html_()
    assert CALLS == []
