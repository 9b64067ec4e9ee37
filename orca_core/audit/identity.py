"""The identity chain that includes the data."""

from orca_core.engine.evaluation import Evaluation
from orca_core.graph.nodes import Node, SourceNode
from orca_core.hashing.values import hex_of


def content_hashes(evaluation: Evaluation) -> dict[Node, str]:
    """Each node's content hash, from a dry evaluation. It reads sources, and calls nothing."""
    hashes: dict[Node, str] = {}
    for node in evaluation.resolve().nodes:
        resolved = evaluation.resolved[node]
        if resolved.inputs:
            hashes[node] = resolved.chain([hashes[parent.node] for parent in resolved.inputs])
            continue
        snapshot = evaluation.settle(node).snapshot
        assert snapshot
        version = snapshot.data_version
        if not version:  # a node with no store was not hashed
            frame = evaluation.run.frame(snapshot)
            version = frame.version(frame.row_sum())
        kind = node.reader.kind if isinstance(node, SourceNode) else "DerivedSource"
        hashes[node] = hex_of(kind, version)
    return hashes
