"""Batches, failures, retries, timeouts and limits, through a pipeline."""

import asyncio
import os
import threading

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.typing import NDArray

import orca_core as orca
from tests.engine.helpers import everywhere, failing, note, noted, signal, single


@orca.function_pod(output_keys="y")
def positive(x: int) -> int:
    note(x)
    if x < 0 and not os.path.exists("mended"):
        raise ValueError(f"{x} is negative")
    return x


@everywhere
def test_a_row_fails_alone_and_only_it_is_called_again(executor, config):
    pipeline = single(positive, [1, -2, 3], config, executor=executor)
    node = failing(pipeline)["out"]
    assert (node.status, node.computed, node.failed, noted()) == ("failed", 2, 1, [-2, 1, 3])
    (error,) = pipeline.out.errors().to_dicts()
    assert (error["i"], error["error"]) == (1, "ValueError: -2 is negative")
    assert "test_calls.py" in error["traceback"] and "orca_core" not in error["traceback"]
    signal("mended")
    assert pipeline.out.column("y") == [1, -2, 3] and noted() == [-2]
    assert pipeline.out.errors().is_empty()


def test_skip_publishes_the_good_rows(config):
    pipeline = single(positive, [1, -2, None, 3], config, on_error="skip")
    assert pipeline.run()["out"].failed == 2
    assert pipeline.store.read("test", "out")["y"].to_list() == [1, 3]


@pytest.mark.parametrize("error", [StopIteration, SystemExit, asyncio.CancelledError])
def test_errors_that_mean_something_to_python_fail_only_their_row(error):
    def plain(x: int) -> int:
        if x == 40:
            raise error
        return x

    async def awaited(x: int) -> int:
        return plain(x)

    for function in [awaited] if error is asyncio.CancelledError else [plain, awaited]:
        assert failing(single(orca.function_pod(function), 100))["out"].computed == 99


def test_an_argument_that_its_class_refuses_fails_only_its_row():
    class Odd:
        def __init__(self, n):
            self.n = n

    def load(n):
        if n == 40:
            raise ValueError("not that one")
        return Odd(n)

    orca.register_type(Odd, to_stored=lambda odd: odd.n, from_stored=load, stored_as=int)

    @orca.function_pod
    def unwrap(x: Odd) -> int:
        return x.n

    assert failing(single(unwrap, map(Odd, range(60))))["out"].computed == 59


@pytest.mark.parametrize(
    "options", [{}, {"retries": 1, "backoff": 0}, {"max_concurrency": 4}, {"on_error": "skip"}]
)
def test_a_node_stops_once_its_first_fifty_calls_have_failed(config, options):
    report = failing(single(positive, range(-1000, 0), config, **options))
    assert len(set(noted())) == report["out"].failed == 50
    assert "stopped early" in report["out"].notes[-1]


def test_async_and_batched_functions_stop_early_too():
    @orca.function_pod(max_concurrency=100)
    async def awaited(x: int) -> int:
        return positive(x)

    @orca.function_pod(batch_size=64)
    def batched(x: list[int]) -> list[int]:
        return [positive(x[0])]

    for function in (awaited, batched):
        failing(single(function, range(-5000, 0)))
        assert 50 <= len(noted()) <= 120


def test_bad_rows_at_the_start_do_not_stop_a_node():
    pipeline = single(positive, range(-80, 200))
    assert failing(pipeline)["out"].computed == 200 and len(noted()) == 280
    assert failing(pipeline)["out"].failed == 80 and noted() == list(range(-80, 0))


def test_a_node_that_worked_before_still_stops_early():
    single(positive, [1]).run()
    assert failing(single(positive, [1, *range(-1000, 0)]))["out"].failed == 50


@everywhere
def test_retries(executor):
    @orca.function_pod(retries=2, backoff=0.001)
    def flaky(x: int) -> int:
        note(x)
        for attempt in range(x):
            if not os.path.exists(f"tried{x}-{attempt}"):
                signal(f"tried{x}-{attempt}")
                raise ConnectionError
        return x

    assert failing(single(flaky, 4, executor=executor))["out"].failed == 1
    assert noted() == [0, 1, 1, 2, 2, 2, 3, 3, 3]


def test_a_wrong_output_is_not_retried():
    @orca.function_pod(retries=3)
    def wrong(x: int) -> int:
        note(x)
        return 2.7

    assert "Output 'wrong'" in failing(single(wrong, 1))["out"].notes[0] and noted() == [0]


def test_a_timeout_cancels_an_async_call():
    @orca.function_pod(timeout=0.2)
    async def stuck(x: int) -> int:
        return await asyncio.sleep(600 * x, x)

    node = failing(single(stuck, 2))["out"]
    assert node.computed == 1 and "TimeoutError: no result after 0.2 s" in node.notes[0]


def test_a_timeout_gives_up_a_thread_and_ignores_its_late_result():
    released = threading.Event()

    @orca.function_pod(timeout=0.5, ignore=["released"])
    def stuck(x: int) -> int:
        if x == 1:
            released.wait()
        elif x == 2:
            released.set()
        return x

    node = failing(single(stuck, 3))["out"]
    assert (node.computed, node.failed) == (2, 1) and "given up" in node.notes[0]


@pytest.mark.parametrize(
    ("config", "limit"),
    [(orca.PipelineConfig(default_max_concurrency=3), None), (orca.PipelineConfig(), 3)],
)
def test_max_concurrency_bounds_async_calls(config, limit):
    running, peaks = set(), []

    @orca.function_pod(max_concurrency=limit, ignore=["running", "peaks"])
    async def count(x: int) -> int:
        running.add(x)
        while len(running) < 3 and len(peaks) < 3:
            await asyncio.sleep(0.001)
        peaks.append(len(running))
        await asyncio.sleep(0)
        running.remove(x)
        return x

    single(count, 60, config, timeout=30).run()
    assert max(peaks) == 3


def test_a_rate_limited_node_finishes(config):
    assert single(positive, 10, config, rate_limit="500/s", max_concurrency=3).run().computed == 10


def as_list(x: list[int]) -> list[float]:
    return [each / 2 for each in x]


def as_numpy(x: NDArray[np.int64]) -> NDArray[np.float64]:
    return x / 2


def as_arrow(x: pa.Array) -> pa.Array:
    return pc.divide(x, 2.0)


def as_polars(x: pl.Series) -> pl.Series:
    return x / 2


async def awaited(x: list[int]) -> list[float]:
    return as_list(x)


@pytest.mark.parametrize("function", [as_list, as_numpy, as_arrow, as_polars, awaited])
def test_batch_containers(function):
    pod = orca.function_pod("y", batch_size=4, returns=float)(function)
    assert single(pod, 10).out.column("y") == [x / 2 for x in range(10)]


@everywhere
def test_batches_are_full_and_cached_per_row(executor):
    @orca.function_pod(batch_size=4)
    def sizes(x: list[int], gain: int) -> list[int]:
        note(len(x))
        return [each * gain for each in x]

    options = {"executor": executor, "params": {"gain": 3}}
    single(sizes, 50, **options).run()
    assert noted() == [2] + [4] * 12
    assert single(sizes, 53, **options).out.column("sizes") == [3 * x for x in range(53)]
    assert noted() == [3]


def test_a_bad_row_is_bisected_out_of_its_batch():
    @orca.function_pod(batch_size=64)
    def inverse(x: list[int]) -> list[float]:
        note(len(x))
        return [1 / (each - 37) for each in x]

    pipeline = single(inverse, 64)
    assert failing(pipeline)["out"].computed == 63
    assert pipeline.out.errors()["i"].to_list() == [37] and len(noted()) == 13


@pytest.mark.parametrize(("result", "why"), [([], "returned 0 values"), ("ab", "returned a str")])
def test_a_batch_must_return_a_value_per_row(result, why):
    @orca.function_pod(batch_size=2)
    def wrong(x: list[int]) -> list[str]:
        return result

    assert why in failing(single(wrong, 2))["out"].notes[0]


def test_arrays_that_cannot_be_stacked_are_called_apart():
    @orca.function_pod(batch_size=4, returns=float)
    def total(x: np.ndarray) -> np.ndarray:
        return x.sum(axis=1)

    assert single(total, [np.ones(n) for n in (1, 2, 3)]).out.column("total") == [1, 2, 3]


@pytest.mark.parametrize(
    "setting",
    [
        {"max_concurrency": 0},
        {"retries": None},
        {"backoff": -1},
        {"timeout": "5"},
        {"timeout": 0},
        {"rate_limit": "5 per day"},
        {"on_error": "ignore"},
    ],
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(orca.InputValidationError, match=next(iter(setting))):
        orca.NodeConfig(**setting)


def test_a_node_limit_overrides_the_default():
    default = orca.PipelineConfig(default_max_concurrency=8)
    assert orca.resolve_concurrency(orca.NodeConfig(max_concurrency=1), default) == 1
    assert orca.resolve_concurrency(orca.NodeConfig(), default) == 8
    assert orca.resolve_concurrency(orca.NodeConfig(), orca.PipelineConfig()) is None


def test_an_output_past_the_size_limit_fails_only_its_row(monkeypatch):
    @orca.function_pod
    def repeat(x: int) -> str:
        return "x" * x

    monkeypatch.setattr("orca_core.store.delta.MAX_VALUE_BYTES", 1000)
    pipeline = single(repeat, [1, 900, 1001, 800, 2])
    assert failing(pipeline)["out"].computed == 4
    (error,) = pipeline.out.errors().to_dicts()
    assert error["i"] == 2 and "the limit is 1,000" in error["error"]
