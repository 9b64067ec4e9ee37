"""Every flight that left New York in 2013: how late each was, and how each airline did.

Building these pipelines opens no file. Call `data.copy_files()` before running one.
"""

from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import orca_core as orca
from example_project.data import DATA

ON_TIME_MINUTES = 15
FLIGHT = ["year", "month", "day", "carrier", "flight", "origin"]


class Arrival(NamedTuple):
    delay: int | None
    made_up: int | None
    on_time: bool


class Record(NamedTuple):
    flights: int
    mean_delay: float | None
    on_time_share: float


@orca.function_pod
def arrival(dep_delay: int | None, arr_delay: int | None) -> Arrival:
    """How late a flight arrived, and how many minutes it made up in the air."""
    if dep_delay is None or arr_delay is None:
        return Arrival(None, None, on_time=False)
    return Arrival(arr_delay, dep_delay - arr_delay, arr_delay < ON_TIME_MINUTES)


@orca.function_pod
def summarise(delay: list[int | None], on_time: list[bool]) -> Record:
    """The mean arrival delay of the flights that arrived, and the share that were on time."""
    known = [minutes for minutes in delay if minutes is not None]
    return Record(len(delay), fmean(known) if known else None, fmean(on_time))


@orca.function_pod(output_keys="grade")
def grade(on_time_share: float) -> str:
    """A letter for an airline's punctuality."""
    return "A" if on_time_share >= 0.8 else "B" if on_time_share >= 0.7 else "C"


@orca.function_pod(output_keys="worst_month")
def worst(month: list[int], on_time_share: list[float]) -> int:
    """The month in which an airline was least often on time."""
    return min(zip(on_time_share, month, strict=True))[1]


def build(store: orca.Store | Path | str | None = None, data: Path = DATA) -> orca.Pipeline:
    """Flights joined to airlines, a result per flight, and a summary per carrier."""
    with orca.Pipeline("flights", store) as pipeline:
        joined = _flights(data).join(_airlines(data), label="named_flights")
        arrivals = arrival.pod(joined, label="arrivals")
        summary = summarise.pod(arrivals.group_by("carrier", label="by_carrier"), label="summary")
        summary.as_source(source_id="carriers")
    return pipeline


def build_ranking(flights: orca.Pipeline, data: Path = DATA) -> orca.Pipeline:
    """A second pipeline, which starts from what the first one published."""
    with orca.Pipeline("ranking", flights.store) as pipeline:
        records = orca.DerivedSource(flights["summary"], source_id="records")
        orca.AddResult(grade)(records.join(_airlines(data), label="named"), label="grades")
    return pipeline


def build_monthly(store: orca.Store | Path | str | None = None, data: Path = DATA) -> orca.Pipeline:
    """The same work in a shape that can be run a month at a time, but for its last two nodes."""
    with orca.Pipeline("monthly", store) as pipeline:
        arrivals = arrival.pod(_flights(data), label="arrivals")
        by_month = arrivals.group_by("month", "carrier", label="by_month")
        months = summarise.pod(by_month, label="summary")
        worst.pod(months.group_by("carrier", label="by_carrier"), label="worst_month")
    return pipeline


def _flights(data: Path) -> orca.Stream:
    delays = ["dep_delay", "arr_delay"]
    return orca.CSVSource(data / "flights.csv", FLIGHT, columns=delays, null_values=["NA"])


def _airlines(data: Path) -> orca.Stream:
    return orca.CSVSource(data / "airlines.csv", ["carrier"])
