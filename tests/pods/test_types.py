"""Every type, through a whole pipeline and a store."""

from pathlib import Path

import pytest

import orca_core as orca
from orca_core.model.types import type_of
from tests.model.test_types_round_trip import CASES

CALLS = []


def files():
    Path("folder").mkdir()
    (path := Path("folder/a.txt").absolute()).write_text("a")
    return {
        orca.File: [orca.File(path)],
        orca.Directory: [orca.Directory(path.parent)],
        Path: [path],
    }


@pytest.mark.parametrize(("annotation", "values"), CASES[1:], ids=lambda case: str(case)[:30])
def test_a_type_as_source_column_tag_argument_and_output(annotation, values):
    type_ = type_of(annotation).or_none()
    values = [*(files()[annotation] if type_.has_files else values), None]

    def echo(value):
        CALLS.append(value)
        return value

    echo.__annotations__ = {"value": type_, "return": type_}
    pod = orca.function_pod("again")(echo).pod
    rows = [{"i": at, "value": value, "tag": value} for at, value in enumerate(values)]
    tags = ["i", "tag"] if type_.scalar else ["i"]
    for calls in (len(values), 0):
        CALLS.clear()
        with orca.Pipeline("p"):
            source = orca.DictSource(
                rows, tags, source_id="s", schema={"value": type_, "tag": type_}
            )
            output = orca.AddResult(pod)(source)
        pairs = [{**tag, **data} for tag, data in output]
        for name in ("tag", "value", "again"):
            assert repr([pair[name] for pair in pairs]) == repr(values)
        assert sorted(map(repr, CALLS)) == sorted(map(repr, values[:calls]))
    assert len(set(output.as_table(all_info=True).column(len(tags) + 1).to_pylist())) == len(values)
