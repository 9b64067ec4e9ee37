import json
import random
from pathlib import Path

import numpy as np
import pytest

import orca_core as orca


def pipeline_of(function, count=4):
    with orca.Pipeline("p") as pipeline:
        rows = [{"i": i, "x": i} for i in range(count)]
        function.pod(orca.DictSource(rows, ["i"], source_id="s"), label="f")
    pipeline.run()
    return pipeline


def test_it_calls_again_and_writes_nothing(lab, calls, stored_files):
    pipeline = lab()
    pipeline.run()
    calls.clear()
    before, certificate = stored_files(), pipeline.verify()
    assert certificate.ok
    assert (sorted(calls), stored_files()) == ([1.0, 2.0, 3.0, 4.0], before)
    assert certificate.nodes["scores"].checked == 4


def test_a_sample_is_drawn_by_its_seed(lab, calls):
    pipeline = lab([float(x) for x in range(40)])
    pipeline.run()
    calls.clear()
    certificate = pipeline.verify("scores", sample=3)
    assert (len(calls), "totals" in certificate.nodes) == (3, False)
    pipeline.verify("scores", sample=3, seed=certificate.seed)
    assert calls[:3] == calls[3:]


def test_a_function_that_is_wrongly_called_deterministic_is_caught():
    seen = set()

    @orca.function_pod
    def flaky(x: int) -> int:
        if x == 3 and x in seen:
            raise ValueError("not twice")
        again = x in seen
        seen.add(x)
        return x + (again and x == 1)

    pipeline = pipeline_of(flaky)
    certificate = pipeline.verify()
    node = certificate.nodes["f"]
    assert (certificate.ok, node.status, node.mismatches) == (False, "mismatch", 2)
    assert node.notes == ["another result for i=3 (it fails now)", "another result for i=1"]
    assert pipeline["f"].to_polars().rows() == [(i, i) for i in range(4)]


def test_a_random_function_needs_a_measure():
    @orca.function_pod(deterministic=False)
    def noisy(x: int) -> float:
        return x + random.random() / 10

    pipeline = pipeline_of(noisy)
    unmeasured = pipeline.verify()
    assert (unmeasured.ok, unmeasured.nodes["f"].status) == (False, "unverified")
    assert pipeline.verify(equivalence={"f": lambda a, b: abs(a - b) < 0.1}).ok
    assert pipeline.verify(equivalence={"noisy": lambda a, b: a == b}).nodes["f"].mismatches == 4
    with pytest.raises(orca.InputValidationError, match="Did you mean 'noisy'"):
        pipeline.verify(equivalence={"noisey": min})
    with pytest.raises(orca.InputValidationError, match="cannot be float"):
        pipeline.verify(equivalence={"noisy": 0.1})


def test_files_and_arrays_are_compared_by_content_and_leave_nothing_behind(stored_files):
    @orca.function_pod(output_keys=["file", "array"])
    def render(x: int) -> tuple[orca.File, np.ndarray]:
        path = orca.output_dir() / "out.txt"
        path.write_text(str(x))
        return path, np.arange(x + 5000)

    pipeline = pipeline_of(render, 2)
    before = stored_files()
    assert pipeline.verify().ok
    assert stored_files() == before


def test_what_is_not_up_to_date_is_not_verified(lab, calibrated):
    assert {node.status for node in lab().verify().nodes.values()} == {"missing"}
    lab().run()
    assert lab([9.0]).verify().nodes["samples"].status == "outdated"
    assert lab(below=3).verify().nodes["kept"].status == "outdated"
    lab([9.0]).run("samples")
    assert "published again" in lab([9.0]).verify().nodes["join"].notes[0]
    calibrated.run()
    Path("north.txt").write_text("77")
    assert calibrated.verify().nodes["adjust"].notes == ["its files changed: run it first"]


def test_a_certificate_is_checked_against_the_store_later(lab):
    Path("s.csv").write_text("i,x\n0,1\n")
    with lab() as pipeline:
        orca.CSVSource("s.csv", ["i"])
    pipeline.run()
    text = pipeline.verify().to_json()
    document = json.loads(text)
    assert document["ok"] and document["environment"]["packages"]["python"]
    assert document["nodes"]["s"]["versions"] and document["nodes"]["scores"]["identity"]
    assert orca.Certificate.from_json(text).check() == []

    document["nodes"]["totals"]["digest"] = "0"
    forged = orca.Certificate.from_json(json.dumps(document))
    assert forged.check() == ["totals: its stored rows are not the certified ones"]
    lab([5.0]).run()
    assert "scores: it has been published again since" in orca.Certificate.from_json(text).check()


@pytest.mark.parametrize("text", ["", "[]", '{"format": "other"}', "[" * 100_000], ids=len)
def test_other_text_is_no_certificate(text):
    with pytest.raises(orca.InputValidationError, match="not a certificate"):
        orca.Certificate.from_json(text)
