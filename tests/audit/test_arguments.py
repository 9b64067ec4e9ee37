import polars as pl
import pytest

import orca_core as orca


def test_a_stream_stands_for_its_label(lab):
    pipeline = lab()
    pipeline.run(pipeline.totals)
    assert pipeline.trace(pipeline.scores, where={"trial": 3}).rows == 1
    assert pipeline.impact(pipeline.samples, where={"trial": 3}).counts["lab", "totals"] == 1
    assert pipeline.adopt(pipeline.scores) is False


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("where", lambda p: p.run(where="trial=3")),
        ("where", lambda p: p.trace("scores", where=pl.col("trial") == 3)),
        ("column", lambda p: p.impact("samples", column=["x"])),
        ("label", lambda p: p.verify(10)),
        ("config", lambda p: p.run(config=orca.ExecutorType.ASYNC_CHANNELS)),
        ("partition", lambda p: p.plan(partition="1")),
        ("equivalence", lambda p: p.verify(equivalence=abs)),
        ("run", lambda p: p.diff(-2, -1)),
        ("pipeline", orca.Provenance),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(lab, name, call):
    with pytest.raises(orca.InputValidationError, match=f"`{name}` takes"):
        call(lab())


@pytest.mark.parametrize("method", ["run", "plan", "verify"])
def test_a_pipeline_with_no_nodes_does_not_pass_for_done(method):
    with pytest.raises(orca.InputValidationError, match="with pipeline:"):
        getattr(orca.Pipeline("empty"), method)()
