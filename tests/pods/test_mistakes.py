"""Calls that a newcomer tries, and what they are told."""

import pytest

import orca_core as orca


@orca.function_pod
def double(x: int) -> int:
    return 2 * x


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda rows: orca.Join(rows, rows), r"orca.Join\(\)\(a, b\)"),
        (lambda rows: double(rows), r"\.pod\(stream\)"),
        (lambda rows: double.pod(x=rows), "by position"),
        (lambda rows: rows.map_data(double), r"applied by its `\.pod`"),
        (lambda rows: rows.join(rows, on="k"), "Join has no option 'on'"),
        (lambda rows: double.pod(rows, batch_size=4), "give it to @function_pod"),
        (lambda rows: orca.CSVSource("a.csv", sep=";"), "'separator'"),
    ],
)
def test_the_message_names_the_fix(mistake, advice):
    with pytest.raises(orca.InputValidationError, match=advice):
        mistake(orca.DictSource([{"k": 1, "x": 1}], "k"))


def test_a_trial_that_matches_no_row_says_so():
    with orca.Pipeline("lab") as pipeline:
        double.pod(orca.DictSource([{"k": "007", "x": 1}], "k"))
    report = pipeline.run(where={"k": "7"})["double"]
    assert (report.computed, report.notes) == (0, ["no row has the tags {'k': '7'}"])
