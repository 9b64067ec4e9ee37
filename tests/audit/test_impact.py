import orca_core as orca


def test_it_lists_the_rows_that_rest_on_a_source_row(lab):
    pipeline = lab()
    pipeline.run()
    impact = pipeline.impact("samples", where={"trial": 3})
    assert impact.to_polars().filter(node="scores").rows() == [
        ("lab", "scores", "subject=1,trial=3", ["score"])
    ]
    assert impact.to_polars().filter(node="totals")["tags"].to_list() == ["subject=1"]
    assert "Impact of 1 row of 'samples'" in str(impact)


def test_a_column_that_no_function_takes_reaches_no_result(lab):
    pipeline = lab()
    pipeline.run()
    counts = pipeline.impact("samples", where={"trial": 3}, column="note").counts
    assert (counts["lab", "kept"], counts["lab", "scores"], counts["lab", "totals"]) == (1, 0, 0)


def test_it_reaches_a_pipeline_that_rests_on_an_earlier_state_of_the_source(lab):
    first = lab()
    first.run()
    with orca.Pipeline("report") as second:
        orca.DerivedSource(first["totals"], source_id="given")
    second.run()
    lab([9.0, 2.0, 3.0, 4.0]).run()
    rows = orca.Provenance("lab").impact("samples", where={"trial": 0}).to_polars()
    assert rows.filter(pipeline="report").rows() == [("report", "given", "subject=0", ["total"])]


def test_it_reaches_pipelines_that_declare_the_same_source_but_not_a_namesake():
    for name, x in (("one", 1), ("same", 1), ("other", 2)):
        with orca.Pipeline(name) as pipeline:
            orca.DictSource([{"i": 0, "x": x}], ["i"], source_id="s").batch()
        pipeline.run()
    assert orca.Provenance("one").impact("s").counts == {("one", "batch"): 1, ("same", "batch"): 1}


def test_it_says_where_a_column_only_decides_which_rows_meet():
    with orca.Pipeline("p") as pipeline:
        mice = orca.DictSource([{"id": 1, "kind": "a", "mass": 2}], "id", source_id="mice")
        mice.data_as_tags("kind").group_by("kind", label="groups")
    pipeline.run()
    impact = pipeline.impact("mice", column="kind")
    assert impact.counts["p", "groups"] == 0
    assert impact.deciding == {("p", "data_as_tags"): ["kind"]}
    assert "data_as_tags: which rows it has also rests on kind" in str(impact)
    assert not pipeline.impact("mice", column="mass").deciding
