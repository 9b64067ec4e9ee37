"""Which nodes differ from what they published, found without reading a row."""

from dataclasses import dataclass

from orca_core.engine.cache import bases_of
from orca_core.engine.evaluation import Evaluation
from orca_core.engine.file_checks import FileCheck
from orca_core.engine.run import Run
from orca_core.engine.steps.source import recipe_of
from orca_core.errors import NotFoundError, SourceError
from orca_core.graph.nodes import DerivedNode, FunctionNode, Node, OperatorNode, SourceNode
from orca_core.hashing.values import hex_of
from orca_core.model.digests import digest_of
from orca_core.store.catalog import Address, Head
from orca_core.store.snapshots import Snapshot


@dataclass(frozen=True)
class Outdated:
    """How a node differs from what it published. Each token lasts until that changes again."""

    own: str = ""
    """A token for its source version, code and files; empty if they are as they were."""
    inputs: str = ""
    """A token for what its inputs have published."""
    missing: str = ""
    """For a source that cannot be found, the message."""


def outdated(evaluation: Evaluation) -> dict[str, Outdated]:
    """The nodes whose source version, code, files or published inputs changed."""
    found = {}
    for node in evaluation.nodes:
        with evaluation.working_on(node):
            if change := _change(evaluation.run, node):
                found[evaluation.name_of(node)] = change
    return found


def _change(run: Run, node: Node) -> Outdated | None:
    head, previous = run.head(node)
    inputs = [each and each.id for each in (published(run, parent) for parent in node.inputs)]
    try:
        current, state = _state(run, node, head, previous)
    except (SourceError, NotFoundError) as error:
        return Outdated(missing=str(error))
    check = FileCheck(bases_of(node) if isinstance(node, FunctionNode) else ())
    if not (previous and check.vouches_for(run, previous) and current):
        files = {path: digest_of(path) for path in check.changed}
        return Outdated(hex_of(state, files, previous and previous.id), hex_of(inputs))
    rewired = previous.inputs and inputs and set(previous.inputs) != set(inputs)
    return Outdated(inputs=hex_of(inputs)) if rewired else None


def published(run: Run, node: Node) -> Snapshot | None:
    """What a node last published, with its partitions joined unless the run is for one."""
    address = run.address(node)
    return run.store.catalog.published(address, run.replay) if run.store and address else None


def _state(
    run: Run, node: Node, head: Head | None, previous: Snapshot | None
) -> tuple[bool, object]:
    """Whether the node itself is as it was published, and a value that stands for how it is."""
    if isinstance(node, SourceNode):
        recipe = recipe_of(run, node, run.pin(node).version())
        return bool(head and recipe and head.recipe == recipe), recipe
    if isinstance(node, FunctionNode):
        state = node.function.identify().hash, node.params_digest()
        then = previous and (previous.detail.get("identity"), previous.notes.get("params"))
        return then == state, state
    if isinstance(node, OperatorNode):
        identity = node.kernel.identity()
        return bool(previous and previous.detail.get("identity") == identity), identity
    assert isinstance(node, DerivedNode)
    if node.inputs:  # then those say whether the origin has changed
        recipe = hex_of(node.code_version(), *(previous.inputs if previous else ()))
        return bool(head and head.recipe == recipe), node.code_version()
    store = run.store_of(node)
    origin = store.catalog.require(Address(node.origin[0] or "", node.origin[1]), store.replay())
    recipe = hex_of(node.code_version(), origin.id)
    return bool(head and head.recipe == recipe), recipe
