"""Never stale and never twice, under random edits to rows, files, code and constants."""

import shutil
import tempfile
from collections import Counter
from pathlib import Path

import polars as pl
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import orca_core as orca

CODE = '''
import orca_core as orca

GAIN = {gain}  # {comment}


def shifted(x):
    """{comment}"""
    return x + {offset}


@orca.function_pod(output_keys="x")
def scale(x: float) -> float:
    LOG.append(("scale", x))
    return shifted(x) {operator} GAIN


@orca.function_pod(output_keys="x")
def calibrate(x: float) -> float:
    LOG.append(("calibrate", x))
    with open({calibration!r}) as file:
        return x + float(file.read())


@orca.function_pod(output_keys="x")
def weigh(x: float, file: orca.File) -> float:
    LOG.append(("weigh", x, file.read_text()))
    return x * len(file.read_text())


@orca.function_pod(output_keys="x")
def ordered_sum(x: list[float]) -> float:
    LOG.append(("ordered_sum", tuple(x)))
    return sum(value * at for at, value in enumerate(x, 1))


@orca.function_pod(output_keys="x")
def halves(x: float) -> list[float]:
    LOG.append(("halves", x))
    return [x / 2] * (int(x) % 3)
'''
SUBJECT, VALUE = st.integers(0, 3), st.integers(1, 9).map(float)
ROW = st.tuples(SUBJECT, st.integers(0, 5), VALUE)
EDITS = {"gain": [2, 3], "offset": [0, 1], "operator": ["*", "+"], "comment": ["", "harmless"]}
STEPS = ["scale", "calibrate", "weigh", "group", "filter", "halves", "derive", "union"]


class Edits(RuleBasedStateMachine):
    @initialize(
        rows=st.lists(ROW, min_size=4, max_size=30),
        steps=st.lists(st.sampled_from(STEPS), min_size=2, max_size=5),
        kind=st.sampled_from(["csv", "parquet", "memory"]),
    )
    def start(self, rows, steps, kind):
        self.folder = Path(tempfile.mkdtemp(dir=".")).absolute()
        self.rows, self.steps, self.kind, self.seen = rows, steps, kind, set()
        self.code = {"gain": 2, "offset": 0, "operator": "*", "comment": ""}
        (self.folder / "files").mkdir()
        for subject in range(3):
            self.write_file(subject, "a" * (subject + 1))
        self.calibrate(1.0)

    @rule(row=ROW)
    def insert(self, row):
        self.rows.append(row)

    @rule(at=st.integers(0, 30))
    def delete(self, at):
        self.rows = [row for index, row in enumerate(self.rows) if index != at % len(self.rows)]

    @rule(at=st.integers(0, 30), value=VALUE)
    def edit(self, at, value):
        self.rows = [
            (*r[:2], value) if i == at % len(self.rows) else r for i, r in enumerate(self.rows)
        ]

    @rule()
    def reorder(self):
        self.rows.reverse()

    @rule(subject=SUBJECT, text=st.sampled_from(["a", "b", "aa", "aaa"]))
    def write_file(self, subject, text):
        (self.folder / "files" / f"{subject}.txt").write_text(text)

    @rule(old=SUBJECT, new=SUBJECT)
    def move_file(self, old, new):
        if (path := self.folder / "files" / f"{old}.txt").exists():
            path.replace(path.with_stem(str(new)))

    @rule(value=st.sampled_from([1.0, 2.0, 3.0]))
    def calibrate(self, value):
        self.calibration = value
        (self.folder / "calibration.txt").write_text(str(value))

    @rule(change=st.sampled_from([(name, value) for name in EDITS for value in EDITS[name]]))
    def edit_code(self, change):
        self.code[change[0]] = change[1]

    @invariant()
    def equals_an_empty_store_with_calls_only_for_new_arguments(self):
        kept, made = self.run("kept")
        fresh, needed = self.run("empty")
        shutil.rmtree(self.folder / "empty")
        assert kept == fresh
        assert Counter(made) == Counter(set(needed) - self.seen)
        self.seen.update(needed)

    def run(self, store):
        text = CODE.format(calibration=str(self.folder / "calibration.txt"), **self.code)
        module = {"LOG": [], "__name__": "lab"}
        exec(compile(text, str(self.folder / "lab.py"), "exec"), module)
        pipeline = orca.Pipeline("lab", store=self.folder / store)
        with pipeline:
            stream, files = (
                self.source(),
                orca.FileSource(self.folder / "files", "{subject:int}.txt"),
            )
            for at, step in enumerate(self.steps):
                stream = extend(stream, step, at, module, files)
        report = pipeline.run()
        assert report.computed == len(module["LOG"])
        read = orca.Store(self.folder / store).read
        rows = {
            label: (read("lab", label).rows(), report[label].data_version) for label in pipeline
        }
        under = {"scale": [self.code[k] for k in ("gain", "offset", "operator")]}
        under["calibrate"] = [self.calibration]
        return rows, [(*call, *under.get(call[0], ())) for call in module["LOG"]]

    def source(self):
        schema, tags = {"subject": int, "trial": int, "x": float}, ["subject", "trial"]
        table, path = (
            pl.DataFrame(self.rows, schema, orient="row"),
            self.folder / f"rows.{self.kind}",
        )
        if self.kind == "memory":
            return orca.DataFrameSource(table, tags)
        getattr(table, f"write_{self.kind}")(path)
        return (orca.CSVSource if self.kind == "csv" else orca.ParquetSource)(
            path, tags, schema=schema
        )


def extend(stream, step, at, module, files):
    match step:
        case "weigh":
            return module["weigh"].pod(stream, files)
        case "group":
            return module["ordered_sum"].pod(stream.group_by("subject"))
        case "filter":
            return stream.filter(pl.col("x") % 4 != 0)
        case "halves":
            return module["halves"].pod(stream).explode("x", index_tag=f"half_{at}")
        case "derive":
            return stream.as_source(f"derived_{at}")
        case "union":
            return stream.union(stream.filter(pl.col("x") > 5))
    return module[step].pod(stream)


TestEdits = Edits.TestCase
TestEdits.settings = settings(max_examples=16, stateful_step_count=10)
