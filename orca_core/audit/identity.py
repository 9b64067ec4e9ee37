"""The identity chain that includes the data."""

from orca_core.engine.evaluation import Evaluation
from orca_core.engine.steps.source import DerivedStep
from orca_core.graph.nodes import Node, SourceNode
from orca_core.hashing.values import hex_of


def content_hashes(evaluation: Evaluation) -> dict[Node, str]:
    """Each node's content hash, from a dry evaluation. It reads sources, and calls nothing."""
    hashes: dict[Node, str] = {}
    for node in evaluation.resolve().nodes:
        resolved, step = evaluation.resolved[node], evaluation.steps[node]
        if resolved.inputs:
            hashes[node] = resolved.chain([hashes[parent.node] for parent in resolved.inputs])
        elif isinstance(step, DerivedStep):
            hashes[node] = step.origin_hash()
        else:
            assert isinstance(node, SourceNode)
            hashes[node] = hex_of(node.reader.kind, _data_version(evaluation, node))
    return hashes


def _data_version(evaluation: Evaluation, node: SourceNode) -> str:
    snapshot = evaluation.settle(node).snapshot
    assert snapshot
    if snapshot.data_version:
        return snapshot.data_version
    frame = evaluation.run.frame(snapshot)  # a node with no store was not hashed
    return frame.version(frame.row_sum())
