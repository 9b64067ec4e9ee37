from datetime import datetime

import pytest

import orca_core as orca

TEXTS = ["2023-12-31T23:59", "2024-01", "2024-01-01", "2024-01-01 00:59:59", "2024-01-01T01:00"]
TEXTS += ["2024-01-31", "2024-02-01", "soon"]


@pytest.mark.parametrize(
    ("key", "end", "expected"),
    [
        ("2024-01", datetime(2024, 2, 1), TEXTS[1:6]),
        ("2024-01-01", datetime(2024, 1, 2), TEXTS[2:5]),
        ("2024-01-01-00:00", datetime(2024, 1, 1, 1), TEXTS[2:4]),
    ],
)
def test_dates_held_as_text_lie_in_their_window(key, end, expected):
    with orca.Pipeline("p") as pipeline:
        orca.DictSource({"at": TEXTS, "x": range(len(TEXTS))}, "at", source_id="rows")
    pipeline.run(partition=orca.Partition("at", key, (datetime(2024, 1, 1), end)))
    assert pipeline.store.read("p", "rows", partition=key)["at"].to_list() == expected
