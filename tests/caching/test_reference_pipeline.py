"""The pipeline of the README: what reruns, what is skipped, and what a mistake leaves behind."""

from pathlib import Path

import polars as pl
import pytest

import orca_core as orca
from orca_core.sources import parquet, saved
from orca_core.store import chains

CALLS = []


@orca.function_pod(output_keys="score")
def score(x: float, gain: float) -> float:
    CALLS.append((x, gain))
    return x * gain


@pytest.fixture(autouse=True)
def _inputs():
    CALLS.clear()
    write_samples((1, 1, 1.0), (1, 2, 2.0), (2, 1, 3.0))
    pl.DataFrame({"subject": [1, 2], "gain": [10.0, 100.0]}).write_parquet("subjects.parquet")


def write_samples(*rows):
    pl.DataFrame(rows, ["subject", "trial", "x"], orient="row").write_csv("samples.csv")


def lab(name="lab", tags=("subject", "trial"), pod=score.pod, **options):
    pipeline = orca.Pipeline(name, store=".orca")
    with pipeline:
        samples = orca.CSVSource("samples.csv", tag_columns=tags)
        subjects = orca.ParquetSource("subjects.parquet", tag_columns=["subject"])
        pod(samples.join(subjects), label="scores", **options)
    return pipeline


def calls_of(pipeline):
    CALLS.clear()
    pipeline.run()
    return sorted(CALLS)


def files():
    return {path: path.read_bytes() for path in Path(".orca").rglob("*") if path.is_file()}


def test_only_new_arguments_are_called():
    assert calls_of(lab()) == [(1, 10), (2, 10), (3, 100)]
    assert calls_of(lab()) == []
    write_samples((2, 1, 3.0), (1, 2, 5.0), (2, 7, 3.0), (2, 8, 4.0))
    report = lab().run()["scores"]
    assert sorted(CALLS) == [(4, 100), (5, 10)]
    assert (report.rows, report.computed, report.cached, report.failed) == (4, 2, 2, 0)
    assert report.reasons == [
        "2 rows of `samples` are new",
        "1 row of `samples` changed",
        "1 row of `samples` is gone",
    ]
    expected = [(1, 2, 50), (2, 1, 300), (2, 7, 300), (2, 8, 400)]
    assert orca.Store(".orca").read("lab", "scores").rows() == expected


def test_an_earlier_run_stays_readable_and_a_revert_calls_nothing():
    first = lab().run()
    write_samples((1, 1, 9.0))
    lab().run()
    assert orca.Store(".orca").read("lab", "scores", run=first.run_id)["score"].to_list() == [
        10,
        20,
        300,
    ]
    write_samples((2, 1, 3.0), (1, 1, 1.0), (1, 2, 2.0))
    assert calls_of(lab()) == []
    assert lab().run()["scores"].snapshot == first["scores"].snapshot


def test_pipelines_share_results():
    lab().run()
    assert calls_of(lab("other")) == []
    assert lab("other").scores.column("score") == [10, 20, 300]


def test_an_unchanged_run_reads_no_rows(monkeypatch):
    lab().run()
    for module, name in [
        (saved.locations, "read_bytes"),
        (parquet.pl, "scan_parquet"),
        (chains, "read_file"),
    ]:
        monkeypatch.setattr(module, name, None)
    assert {node.status for node in lab().run().values()} == {"unchanged"}


def test_the_pipeline_hash_ignores_rows_and_the_content_hash_does_not():
    before = lab().scores.pipeline_hash(), lab().scores.content_hash()
    write_samples((1, 1, 7.0))
    assert lab().scores.pipeline_hash() == before[0]
    assert lab().scores.content_hash() != before[1]
    assert not CALLS and not Path(".orca").exists()


@orca.function_pod
def needs_depth(depth: float) -> float:
    return depth


@orca.function_pod
def needs_text(x: str) -> str:
    return x


@pytest.mark.parametrize("ran_before", [False, True])
@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Path("subjects.parquet").unlink() or lab(), r"'subjects'.*subjects\.parquet"),
        (lambda: lab(tags=["subject", "trail"]), r"(?s)'samples'.*'trail'.*Did you mean 'trial'"),
        (lambda: lab(pod=needs_depth.pod), r"'scores'.*'depth'.*Available: 'x', 'gain'"),
        (lambda: lab(pod=needs_text.pod), r"'scores'.*'x' of needs_text\(\) does not fit"),
    ],
)
def test_a_mistake_is_named_and_leaves_the_store_as_it_was(mistake, message, ran_before):
    if ran_before:
        lab().run()
    write_samples((1, 1, 8.0))
    CALLS.clear()
    before = files()
    with pytest.raises(orca.OrcaError, match=message):
        mistake().run()
    assert files() == before and not CALLS
    assert Path(".orca").exists() == ran_before


def test_deleting_every_row_gives_no_rows():
    lab().run()
    Path("samples.csv").write_text("subject,trial,x\n")
    assert calls_of(lab()) == []
    assert orca.Store(".orca").read("lab", "scores").is_empty()
    samples = orca.CSVSource("samples.csv", "subject")
    assert samples.filter(pl.col("x") > 1).group_by("subject").column("x") == []
