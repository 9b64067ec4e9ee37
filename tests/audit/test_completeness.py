"""On random pipelines: traces are complete, impact is their inverse, and plans hold."""

import random

import polars as pl
import pytest

import orca_core as orca


@orca.function_pod(output_keys="v")
def blend(v: int, w: int) -> int:
    return v * 31 + w


@orca.function_pod(output_keys="v")
def bump(v: int) -> int:
    return v + 7


@orca.function_pod(output_keys="v")
def fold(v: list[int]) -> int:
    return sum(value * (at + 2) for at, value in enumerate(v))


@orca.function_pod(output_keys="w")
def halve(v: int) -> int:
    return v // 2


class Largest(orca.UnaryOperator):
    def static_process(self, stream):
        return stream.to_polars().sort("v", "g", "i").tail(4)


def only_v(stream):
    return stream.select_data_columns("v")


def regrouped(s, _):
    return only_v(s.group_by("g").explode(["v", "i"]).data_as_tags("i")).drop_tag_columns("v_index")


def shared_out(s, _):
    totals = fold.pod(s.group_by("g")).map_data({"v": "w"})
    return blend.pod(only_v(s).join(totals))


# Each step takes and gives rows with the tags g and i and a column v.
STEPS = [
    lambda s, _: bump.pod(s),
    lambda s, sources: blend.pod(only_v(s).join(sources["b"])),
    lambda s, _: s.filter(pl.col("v") % 4 != 0),
    lambda s, sources: only_v(s).semi_join(sources["b"].filter(pl.col("w") % 3 != 0)),
    lambda s, sources: fold.pod(only_v(s).merge_join(only_v(sources["c"]))),
    lambda s, _: blend.pod(orca.AddResult(halve)(only_v(s))),
    lambda s, _: s.as_source(source_id=f"from_{s.label}"),
    lambda s, _: Largest()(s),
    regrouped,
    shared_out,
]
ENDINGS = [
    lambda s, _: s,
    lambda s, _: fold.pod(s.group_by("g")),
    lambda s, _: fold.pod(s.batch(2)).drop_tag_columns("g"),
    lambda s, sources: only_v(s).union(only_v(sources["c"])).group_by("g", "i"),
    lambda s, sources: only_v(s).merge_join(only_v(sources["c"])).explode("v"),
]


def build(seed, tables):
    chance = random.Random(seed)
    with orca.Pipeline("p") as pipeline:
        sources = {
            name: orca.DictSource(rows, [tag for tag in "gi" if tag in rows[0]], source_id=name)
            for name, rows in tables.items()
        }
        stream = sources["a"]
        for step in (STEPS[seed % len(STEPS)], *chance.sample(STEPS, 2)):
            stream = step(stream, sources)
        ENDINGS[seed % len(ENDINGS)](stream, sources).select_data_columns("v", label="end")
    return pipeline


def random_tables(chance):
    def value():
        return chance.randrange(1, 50)

    return {
        "a": [{"g": i % 2, "i": i, "v": value(), "unused": value()} for i in range(5)],
        "b": [{"g": g, "w": 3 * value() + 1} for g in range(2)],
        "c": [{"g": i % 2, "i": i, "v": value()} for i in range(5)],
    }


def spelled(tags):
    return ",".join(f"{name}={value}" for name, value in tags.items())


def tags_of(row):
    return {tag: row[tag] for tag in "gi" if tag in row}


@pytest.mark.parametrize("seed", range(10))
def test_a_random_pipeline(seed):
    chance = random.Random(seed)
    tables = random_tables(chance)
    pipeline = build(seed, tables)
    pipeline.run()
    rows = pipeline["end"].to_polars().to_dicts()
    results = {spelled({k: v for k, v in row.items() if k != "v"}): row for row in rows}
    traces = {key: trace_of(pipeline, row) for key, row in results.items()}
    used = {key: {row[:3] for row in trace.to_polars().rows()} for key, trace in traces.items()}
    assert used and all(used.values())
    deciding = set(next(iter(traces.values())).deciding)
    cells = [
        ((name, spelled(tags_of(row)), column), row)
        for name, table in tables.items()
        for row in table
        for column in row.keys() - {"g", "i"}
    ]

    for cell, row in chance.sample(sorted(cells, key=lambda each: each[0]), 5):
        impact = pipeline.impact(cell[0], where=tags_of(row), column=cell[2]).to_polars()
        reached = set(impact.filter(node="end")["tags"])
        assert reached == {key for key in used if cell in used[key]}

    # All the cells outside one row's trace change at once.
    key = chance.choice(sorted(results))
    for cell, row in cells:
        if cell not in used[key] and (cell[0], cell[2]) not in deciding:
            row[cell[2]] += 1000
    edited = build(seed, tables)
    plan, report = edited.plan(), edited.run()
    assert results[key] in edited["end"].to_polars().to_dicts()

    for label, node in plan.items():
        if node.to_compute is not None:
            made = report[label].computed
            assert made == node.to_compute if node.exact else made <= node.to_compute
        if node.rows is not None:
            rows = report[label].rows
            assert rows == node.rows if node.exact_rows else rows <= node.rows
    causes = edited.diff().to_polars()["causes"].explode().to_list()
    assert all(cause.endswith(" changed") and "::" in cause for cause in causes)


def trace_of(pipeline, row):
    return pipeline.trace("end", where={k: str(v) for k, v in row.items() if k != "v"})


def test_rows_with_equal_tags_are_ordered_by_all_of_their_columns():
    with orca.Pipeline("p") as pipeline:
        rows = [{"g": 0, "other": 1, "v": 5}, {"g": 0, "other": 2, "v": 3}]
        fold.pod(orca.DictSource(rows, ["g"], source_id="s").group_by("g"))
    pipeline.run()
    assert ("s", "other") in pipeline.trace("fold").deciding
