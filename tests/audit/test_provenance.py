import json
from xml.etree import ElementTree

import pytest
from prov.model import ProvActivity, ProvAgent, ProvDerivation, ProvDocument, ProvEntity

import orca_core as orca


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).iterfind(".//{*}text")]


def test_every_token_resolves_to_its_value(lab):
    with lab([1.0, 2.0]) as pipeline:
        orca.DictSource([{"a::b": "x,=y\\", "c::d": 7}], ["a::b"], source_id="odd::one")
    pipeline.run()
    for label in ("kept", "scores", "totals", "odd::one"):
        for _, data in pipeline[label]:
            assert {n: orca.resolve(token) for n, token in data.source_info().items()} == dict(data)


def test_a_token_has_its_latest_value_or_that_of_a_run(lab):
    first = lab([1.0, 2.0]).run()
    lab([5.0]).run()
    token = "samples::subject=0,trial=0::x"
    assert (orca.resolve(token), orca.resolve(token, run=first)) == (5.0, 1.0)
    assert orca.resolve("samples::subject=1,trial=1::x") == 2.0
    with pytest.raises(orca.NotFoundError):
        orca.resolve("samples::subject=7,trial=7::x")


def test_published_rows_keep_their_provenance_when_history_is_freed(lab):
    lab([1.0]).run()
    pipeline = lab([2.0])
    pipeline.run()
    pipeline.store.gc("0s")
    assert orca.resolve("samples::subject=0,trial=0::x") == 2.0
    assert "scores[subject=0,trial=0]" in str(pipeline.trace("totals"))


def test_a_token_that_two_pipelines_disagree_on_is_refused():
    for x in (1, 2):
        with orca.Pipeline(f"p{x}") as pipeline:
            orca.DictSource([{"i": 0, "x": x}], ["i"], source_id="s")
        pipeline.run()
    with pytest.raises(orca.InputValidationError, match=r"\['p1', 'p2'\]"):
        orca.resolve("s::i=0::x")


def test_the_prov_package_loads_a_run(lab):
    first = lab().run()
    lab([1.0, 2.0, 3.0, 9.0]).run()
    document = ProvDocument.deserialize(content=json.dumps(orca.Provenance("lab").to_prov()))
    labels = {each.identifier: str(each.label) for each in document.get_records(ProvEntity)}
    derived = {
        tuple(map(labels.get, each.args[:2])) for each in document.get_records(ProvDerivation)
    }
    assert {("join", "samples"), ("scores", "kept"), ("totals", "groups")} <= derived
    assert {str(each.label) for each in document.get_records(ProvAgent)} == {"score", "total"}
    runs = {
        run for each in document.get_records(ProvActivity) for run in each.get_attribute("orca:run")
    }
    assert first.run_id in runs and len(runs) == 2


def test_a_published_snapshot_agrees_with_its_stream(lab):
    pipeline = lab()
    report = pipeline.run()
    for label in pipeline:
        stream, published = pipeline[label], orca.Published(None, report[label].snapshot)
        assert published.content_hash == stream.content_hash()
        assert published.pipeline_hash == stream.pipeline_hash()
        assert published.schemas == stream.output_schema()
        assert published.as_table() == stream.as_table()
    scores, kept = pipeline.published("scores"), report["kept"].snapshot
    assert (scores.rows, len(scores.to_polars(1))) == (4, 1)
    assert scores.column_lineage()["score"] == [(kept, "x"), (kept, "gain")]


@pytest.mark.parametrize("store", [None, "elsewhere"])
@pytest.mark.parametrize("by_name", [False, True])
def test_a_derived_source_has_the_content_hash_of_what_its_origin_published(lab, store, by_name):
    lab().run()
    origin, edited = lab().totals.content_hash(), lab([9.0])
    with orca.Pipeline("report", store) as report:
        orca.DerivedSource(("lab", "totals") if by_name else edited.totals, store=edited.store)
    report.run()
    assert report.totals_source.content_hash() == origin
    assert report.published("totals_source").content_hash == origin


def test_provenance_is_drawn_without_operators_and_a_pipeline_with_them(lab):
    pipeline = lab()
    pipeline.run()
    drawn = set(texts(pipeline.published("totals").provenance_svg()))
    assert drawn == {"samples", "x", "subjects", "gain", "score", "total"}
    assert "join" not in texts(pipeline.trace("totals").to_svg())
    for svg in (pipeline.to_svg(), orca.Provenance("lab").to_svg()):
        assert set(pipeline) <= set(texts(svg))
        assert svg.count('z" fill') == 6  # an arrowhead for each edge
