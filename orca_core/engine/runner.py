"""From recorded slots to a finished evaluation."""

from collections.abc import Iterable

from orca_core.engine.evaluation import Evaluation
from orca_core.engine.run import RunOptions
from orca_core.engine.streaming import settle_streaming
from orca_core.functions.config import ExecutorType, PipelineConfig
from orca_core.graph.nodes import Node
from orca_core.graph.slots import Slot, freeze
from orca_core.graph.tracker import GraphTracker
from orca_core.store.store import Store


class PersistentTracker(GraphTracker):
    """A tracker whose nodes are published in a store."""

    name: str
    store: Store
    function_database: Store | None
    config: PipelineConfig


def home_of(slots: Iterable[Slot]) -> list[PersistentTracker]:
    """The pipelines that these slots belong to or rest on, the nearest first."""
    trackers = (slot.tracker for slot in reversed(freeze(slots, None)))
    return [each for each in dict.fromkeys(trackers) if isinstance(each, PersistentTracker)]


def prepare(
    slots: list[Slot],
    options: RunOptions,
    home: PersistentTracker | None = None,
    *,
    store: Store | None = None,
    origins: bool = False,
) -> tuple[Evaluation, list[Node]]:
    """An evaluation in the store of `home` or the nearest pipeline, and the node for each slot."""
    homes = home_of(slots)
    home = home or next(iter(homes), None)
    frozen = freeze(slots, home, origins=origins)
    targets = [frozen[slot] for slot in slots]
    if home is None:
        return Evaluation(targets, None, options), targets
    results = home.function_database or store or home.store
    others = [each.function_database or each.store for each in homes if store is None]
    if others := [other for other in others if other.place != results.place]:
        results = Store(results.place, read_from=[*results.read_from, *others])
    evaluation = Evaluation(
        targets, store or home.store, options, results=results, pipeline=home.name
    )
    evaluation.run.declared_at = home.store.place
    return evaluation, targets


def complete(evaluation: Evaluation, *, always_record: bool = False) -> None:
    """Settle every node, with the runner that the options name."""
    with evaluation.running(always_record=always_record):
        if evaluation.run.options.config.executor is ExecutorType.ASYNC_CHANNELS:
            settle_streaming(evaluation)
        else:
            evaluation.settle_in_turn()
