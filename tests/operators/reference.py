"""Every operator in plain Python, and seeded random graphs of them.

A row is a pair of dicts, tags and data. Each `case` below picks settings that fit its inputs, and
gives our stream with the function that makes the expected rows of the inputs' rows.
"""

import itertools
import random
from pathlib import Path

import numpy as np
import polars as pl

import orca_core as orca

NAMES = ["*", "^a$", "a b", "a", "A", "", "0", "1", "row", "key0", "é::x", "at", "copy", "a.b"]
CASES = {}


@orca.function_pod(output_keys="wide")
def widen(n: int | None) -> np.ndarray | None:
    return None if n is None else np.arange(n, dtype="f4")


def plain(value):
    """A value in a form that can be compared and hashed."""
    if isinstance(value, np.ndarray):
        return f"array{value.tolist()}"
    if isinstance(value, list):
        return tuple(map(plain, value))
    return Path(value).name if isinstance(value, orca.File) else value


def rows_of(stream):
    return [tuple({n: plain(v) for n, v in part.items()} for part in pair) for pair in stream]


def rank(value):
    """Nulls sort last, and a list by its first item."""
    if isinstance(value, tuple):
        return rank(value[0] if value else None)
    return (value is None, value)


class Graph:
    """One seed gives one graph. `edit` changes, drops and adds some rows of its sources."""

    def __init__(self, seed, edit=0):
        self.random, self.seed, self.edit = random.Random(seed), seed, edit
        self.free = iter(self.random.sample(NAMES, len(NAMES)) + [f"c{n}" for n in range(99)])
        self.keys = {next(self.free): int, next(self.free): str}
        self.tables, self.steps = {}, []
        for name in "pq":
            if not Path(name).exists():
                Path(name).write_text(name)

    def source(self, tags, data):
        types, source_id = tags | data, f"s{len(self.tables)}"
        pools = {int: [0, 1, 2, None], str: ["x", "a,b=c::", "", None], float: [1.5, -2.0, None]}
        pools |= {orca.File: [orca.File("p"), orca.File("q"), None]}
        pools |= {list[int]: [[], [1], [2, None, 1], None]}
        rows = []
        for edit in range(self.edit + 1):
            chance = random.Random(f"{self.seed} {source_id} {edit}")
            count = chance.choice([0, 1, 2] if edit else [0, 1, 5, 7, 9, 9])
            rows = [row for row in rows if chance.random() > 0.15]
            rows += [{n: chance.choice(pools[t]) for n, t in types.items()} for _ in range(count)]
        self.tables[source_id] = rows
        return orca.DictSource(rows, list(tags), source_id=source_id, schema=types)

    def start(self):
        """A stream with some of the shared tags, and columns of its own."""
        tags = dict(list(self.keys.items())[: self.random.choice([1, 2, 2])])
        extra = self.random.choice([float, orca.File, list[int], str])
        stream = self.source(tags, {"n": int, next(self.free): extra})
        if self.random.random() < 0.3:
            stream = orca.AddResult(widen)(stream).map_data({"wide": next(self.free)})
        return stream.map_data({"n": next(self.free)})

    def grow(self, stream, kind=None):
        """`stream` under one more operator, or as it is if that does not fit."""
        kind = kind or self.random.choice(list(CASES))
        if not (made := CASES[kind](self, stream, *stream.output_schema())):
            return stream
        self.steps.append((kind, *made))
        return made[0]

    def some(self, names, least=0):
        names = list(names)
        return self.random.sample(names, self.random.randint(min(least, len(names)), len(names)))

    def partner(self, tags, data):
        """A source that has some of the plain tags, or None."""
        shared = {n: tags[n] for n in self.some((n for n in tags if tags[n] in (int, str)), 1)}
        own = {next(self.free): int} if self.random.random() < 0.4 else {}
        return self.source(shared | own, data) if shared else None


def case(function):
    CASES[function.__name__] = function
    return function


def agree(left, right):
    return all(left[name] == right[name] is not None for name in left.keys() & right.keys())


def paired(*inputs):
    for rows in itertools.product(*inputs):
        if all(agree(a[0], b[0]) for a, b in itertools.combinations(rows, 2)):
            yield {n: v for tags, _ in rows for n, v in tags.items()}, [data for _, data in rows]


@case
def join(graph, stream, tags, data):
    count = graph.random.choice([1, 1, 2])
    others = [graph.partner(tags, {next(graph.free): float}) for _ in range(count)]

    def expected(*inputs):
        return [(t, {n: v for d in ds for n, v in d.items()}) for t, ds in paired(*inputs)]

    return others[0] and (stream.join(*others, many_to_many=True), expected)


@case
def merge_join(graph, stream, tags, data):
    both = {name: data[name] for name in data if data[name] in (int, float, str)}
    other = graph.partner(tags, both | {next(graph.free): int})

    def expected(*inputs):
        return [
            (t, a | b | {name: tuple(sorted([a[name], b[name]], key=rank)) for name in both})
            for t, (a, b) in paired(*inputs)
        ]

    return other and (stream.merge_join(other, many_to_many=True), expected)


def _probe(graph, stream, tags, data, method, keeps):
    names = [name for name in data if data[name] in (int, list[int], orca.File)]
    other = graph.partner(tags, {name: data[name] for name in graph.some(names)[:1]})

    def expected(left, right):
        return [(t, d) for t, d in left if any(agree(t | d, u | e) for u, e in right) == keeps]

    return other and (method(stream, other), expected)


@case
def semi_join(*arguments):
    return _probe(*arguments, orca.Stream.semi_join, True)


@case
def anti_join(*arguments):
    return _probe(*arguments, orca.Stream.anti_join, False)


@case
def union(graph, stream, tags, data):
    simple = all(t in (int, str, float, orca.File, list[int]) for t in (tags | data).values())
    other = graph.source(dict(tags), dict(data)) if simple and tags else stream
    return stream.union(other), lambda left, right: left + right


def _lists(parts):
    return {name: tuple(part[name] for part in parts) for name in parts[0]}


@case
def batch(graph, stream, tags, data):
    size, drop = graph.random.choice([0, 1, 2, 3]), graph.random.random() < 0.3

    def expected(rows):
        step = size or len(rows) or 1
        groups = (rows[at : at + step] for at in range(0, len(rows), step))
        return [
            tuple(map(_lists, zip(*g, strict=True))) for g in groups if len(g) == step or not drop
        ]

    return stream.batch(size, drop_partial_batch=drop), expected


@case
def group_by(graph, stream, tags, data):
    by = graph.some(tags)

    def expected(rows):
        groups = {}
        for t, d in rows:
            rest = {name: value for name, value in (t | d).items() if name not in by}
            groups.setdefault(tuple(t[name] for name in by), []).append(rest)
        return [(dict(zip(by, key, strict=True)), _lists(rest)) for key, rest in groups.items()]

    return stream.group_by(by), expected


@case
def explode(graph, stream, tags, data):
    lists = [name for name, type_ in data.types.items() if type_.item]
    if not lists:
        return None
    name, index = graph.random.choice(lists), next(graph.free)

    def expected(rows):
        return [
            (t | {index: at}, d | {name: v}) for t, d in rows for at, v in enumerate(d[name] or ())
        ]

    return stream.explode(name, index_tag=index), expected


@case
def polars_filter(graph, stream, tags, data):
    numbers = [name for name, type_ in (tags | data).items() if type_ is int]
    if not numbers:
        return None
    name = graph.random.choice(numbers)
    if graph.random.random() < 0.5:
        output, kept = stream.filter(where={name: [1, None]}), (1, None)
    else:
        output, kept = stream.filter(pl.selectors.by_name(name).is_between(1, 2)), (1, 2)
    return output, lambda rows: [(t, d) for t, d in rows if (t | d)[name] in kept]


def _reshaped(side, change):
    return lambda rows: [
        tuple(change(p) if at == side else p for at, p in enumerate(r)) for r in rows
    ]


def _choice(name, side, selects):
    def make(graph, stream, *schemas):
        names = graph.some(schemas[side])
        keep = _reshaped(side, lambda part: {n: part[n] for n in part if (n in names) == selects})
        return getattr(stream, name)(names), keep

    CASES[name] = make


def _rename(name, side):
    def make(graph, stream, *schemas):
        new = {old: next(graph.free) for old in graph.some(schemas[side], 1)}
        drop = graph.random.random() < 0.2
        change = _reshaped(side, lambda p: {new.get(n, n): p[n] for n in p if n in new or not drop})
        return getattr(stream, name)(new, drop_unmapped=drop), change

    CASES[name] = make


for side, role in enumerate(["tag", "data"]):
    _choice(f"select_{role}_columns", side, True)
    _choice(f"drop_{role}_columns", side, False)
    _rename(["map_tags", "map_data"][side], side)


def _split(columns, names):
    return tuple(
        {n: v for n, v in columns.items() if (n in names) == side} for side in (True, False)
    )


@case
def data_as_tags(graph, stream, tags, data):
    names = graph.some((name for name in data if data[name] in (int, str, float)), 1)
    return stream.data_as_tags(names), lambda rows: [_split(t | d, [*t, *names]) for t, d in rows]


@case
def tags_as_data(graph, stream, tags, data):
    names = graph.some(tags, 1)
    if graph.random.random() < 0.5:
        kept = tags.keys() - names
        return stream.tags_as_data(names), lambda rows: [_split(t | d, kept) for t, d in rows]
    new = {name: next(graph.free) for name in names}
    return stream.tags_as_data(new), lambda rows: [
        (t, d | {new[n]: t[n] for n in new}) for t, d in rows
    ]
