"""Each operator on 1M rows, against the Polars code that gives the same rows in the same order.

Ours is timed as users read it, with `to_polars()` and no store, so it includes the evaluator.
"""

import sys
import time

import numpy as np
import polars as pl

import orca_core as orca

ROWS, TRIALS, REPEATS = 1_000_000, 100, 7
TAGS = ["subject", "trial"]


def cases():
    """The name of each case, our stream, and its equal in Polars."""
    random, at = np.random.default_rng(0), np.arange(ROWS)
    x, y, z = random.random((3, ROWS))
    site = random.integers(0, 1000, ROWS)
    rows = pl.DataFrame({"subject": at // TRIALS, "trial": at % TRIALS, "x": x, "y": y})
    rows = rows.with_columns(site=site, note=pl.format("n{}", "trial"))
    other = rows.select(*TAGS, z=z).filter(pl.col("z") < 0.9)
    rival = other.rename({"z": "x"})
    people = pl.DataFrame({"subject": np.arange(0, ROWS // TRIALS)})
    people = people.with_columns(age=pl.col("subject") % 70).filter(pl.col("age") > 6)
    lists = rows.group_by("subject", maintain_order=True).agg("x", "y")
    even, odd = rows.gather_every(2), rows.gather_every(2, offset=1)
    a, b, c, d, e = (
        orca.DataFrameSource(table, TAGS, source_id=f"table{number}")
        for number, table in enumerate([rows, other, rival, even, odd])
    )
    few = orca.DataFrameSource(people, "subject", source_id="people")
    nested = orca.DataFrameSource(lists, "subject", source_id="lists")

    def joined(right, on, how="inner"):
        return rows.join(right, on, how, maintain_order="left")

    def ordered(table, *by):
        return table.sort(*by, nulls_last=True, maintain_order=True)

    def merged():
        both = pl.concat_list(pl.min_horizontal("x", "x_right"), pl.max_horizontal("x", "x_right"))
        return joined(rival, TAGS).with_columns(x=both).drop("x_right")

    def batched():
        groups = rows.group_by(batch=pl.int_range(pl.len()) // 64, maintain_order=True)
        return groups.agg(pl.all()).drop("batch")

    def exploded():
        return lists.with_columns(trial=pl.int_ranges(pl.col("x").list.len())).explode(
            "x", "y", "trial"
        )

    yield "Join, one to one", a.join(b), lambda: joined(other, TAGS)
    yield "Join, many to one", a.join(few), lambda: joined(people, "subject")
    yield "MergeJoin", a.merge_join(c), merged
    yield "SemiJoin", a.semi_join(few), lambda: joined(people, "subject", "semi")
    yield "AntiJoin", a.anti_join(b), lambda: joined(other, TAGS, "anti")
    yield "Union", d.union(e), lambda: ordered(pl.concat([even, odd]), TAGS)
    yield "PolarsFilter", a.filter(pl.col("x") > 0.5), lambda: rows.filter(pl.col("x") > 0.5)
    yield "Batch", a.batch(64), batched
    for tag in TAGS:
        yield (
            f"GroupBy {tag}",
            a.group_by(tag),
            lambda tag=tag: rows.group_by(tag).agg(pl.all()).sort(tag),
        )
    yield "Explode to 1M rows", nested.explode("x", "y", index_tag="trial"), exploded
    triples = rows.with_columns(x=pl.concat_list("x", "y", pl.col("x") + 1))
    numbered = triples.lazy().with_columns(x_index=pl.int_ranges(pl.col("x").list.len()))
    yield (
        "Explode of 1M rows",
        orca.DataFrameSource(triples, TAGS, source_id="triples").explode("x"),
        lambda: numbered.collect().explode("x", "x_index"),
    )
    yield "DataAsTags", a.data_as_tags("site"), lambda: ordered(rows, "site")
    yield "TagsAsData", a.tags_as_data("subject"), lambda: ordered(rows, "trial")
    yield (
        "MapTags",
        a.map_tags({"trial": "run"}),
        lambda: ordered(rows.rename({"trial": "run"}), "run"),
    )
    for name, ours in [
        ("SelectTagColumns", a.select_tag_columns("trial")),
        ("DropTagColumns", a.drop_tag_columns("subject")),
    ]:
        yield name, ours, lambda: ordered(rows.drop("subject"), "trial")
    yield "SelectDataColumns", a.select_data_columns("x"), lambda: rows.select(*TAGS, "x")
    yield "DropDataColumns", a.drop_data_columns("x"), lambda: rows.drop("x")
    yield "MapData", a.map_data({"x": "w"}), lambda: rows.rename({"x": "w"})


def milliseconds(work):
    began = time.perf_counter()
    work()
    return (time.perf_counter() - began) * 1000


def main(chosen):
    print("| Operator | Ours, ms | Polars, ms | Ratio |\n|---|--:|--:|--:|")
    for name, stream, polars in cases():
        if chosen and not name.startswith(tuple(chosen)):
            continue
        expected = polars()
        assert stream.to_polars().select(expected.columns).equals(expected), name
        works = stream.to_polars, polars
        rounds = [[milliseconds(work) for work in works] for _ in range(REPEATS)]
        ours, theirs = np.min(rounds, axis=0)
        ratio = f"{ours / theirs:.1f}" if theirs > 0.5 else "no row is touched"
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ratio} |")


if __name__ == "__main__":
    main(sys.argv[1:])
