import base64
import json
import re
from pathlib import Path
from urllib.parse import unquote

import dagster as dg

import orca_core as orca
from orca_dagster import build_definitions


def answer(lab, defs, question, config):
    result = lab.run(defs, job=f"lab_{question}", config=config)
    (output,) = (event for event in result.all_events if event.is_successful_output)
    return output.step_output_data.metadata


def records(table):
    return [record.data for record in table.records]


def test_the_page_has_the_docstring_code_columns_and_picture(lab):
    defs = lab.definitions()
    (spec,) = defs.resolve_assets_def(["lab", "scores"]).specs
    (code,) = spec.metadata["dagster/code_references"].code_references
    assert spec.description == "Scale a sample."
    assert "def score" in Path(code.file_path).read_text().splitlines()[code.line_number]
    lab.run(defs)
    shown = lab.metadata("scores")
    columns = [(column.name, *column.tags) for column in shown["dagster/column_schema"].columns]
    assert columns == [("subject", "tag"), ("trial", "tag"), ("y", "data")]
    lineage = shown["dagster/column_lineage"].deps_by_column
    assert lineage["y"] == [dg.TableColumnDep(dg.AssetKey(["lab", "samples"]), "x")]
    assert shown["dagster/column_schema"].columns[2].description == r"from lab\/samples\.x"
    svg = base64.b64decode(shown["provenance"].split("base64,")[1].rstrip(")")).decode()
    assert "samples" in svg and "score" in svg


def test_a_join_names_the_input_of_each_column(lab):
    pipeline = lab.pipeline()
    with pipeline:
        ages = orca.DictSource([{"subject": "a", "age": 3}], ["subject"], source_id="ages")
        pipeline.scores.join(ages)
    lab.run(build_definitions(pipeline))
    shown = lab.metadata("join")
    lineage = shown["dagster/column_lineage"].deps_by_column
    assert [lineage[name][0].asset_key.path[-1] for name in ("y", "age")] == ["scores", "ages"]
    assert shown["unmatched"] == 2


def test_an_unchanged_node_keeps_its_page_without_reading_rows(lab):
    defs = lab.definitions()
    lab.run(defs)
    before = lab.metadata("scores")
    for file in Path("store").rglob("*.parquet"):
        file.unlink()
    lab.run(defs)
    after = lab.metadata("scores")
    assert (after["computed"], after["cached"], "why" in after) == (0, 4, False)
    assert all(after[name] == before[name] for name in ("preview", "dagster/column_schema"))


def test_a_preview_link_configures_the_trace_of_its_row(lab):
    defs = lab.definitions()
    lab.run(defs)
    links = re.findall(r"/guess/lab_trace/\S+config=(\S+)\)", lab.metadata("totals")["preview"])
    found = answer(lab, defs, "trace", json.loads(unquote(links[1])))
    cells = [(row["column"], row["value"]) for row in records(found["sources"])]
    assert cells == [("x", "2"), ("x", "4")]
    assert "data:image/svg+xml" in found["picture"].value


def test_impact_and_plan_answer_without_calls(lab):
    defs = lab.definitions()
    lab.run(defs)
    config = {"ops": {"impact": {"config": {"label": "samples", "where": {"trial": 1}}}}}
    affected = str(records(answer(lab, defs, "impact", config)["affected"]))
    assert "subject=b" in affected and "subject=a" not in affected
    lab.write(1, 2, 3, 4, 5)
    plan = {row["node"]: row for row in records(answer(lab, defs, "plan", {})["plan"])}
    assert (plan["scores"]["to_compute"], lab.calls) == ("1", [])


def test_the_plan_of_one_partition(lab):
    defs = lab.definitions(partitions=("subject", dg.StaticPartitionsDefinition(["a", "b"])))
    config = {"ops": {"plan": {"config": {"partition": "b"}}}}
    plan = {row["node"]: row for row in records(answer(lab, defs, "plan", config)["plan"])}
    assert plan["scores"]["to_compute"] == "2"
