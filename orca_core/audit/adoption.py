"""Letting earlier results count for a function's code as it is now."""

from orca_core.audit.lineage import Lineage
from orca_core.errors import InputValidationError
from orca_core.graph.nodes import FunctionNode, Node
from orca_core.store import documents
from orca_core.store.catalog import Address
from orca_core.store.store import Store

_OUTPUTS = "the output schema"


def adopt(node: Node, store: Store, results: Store) -> bool:
    """Adopt the results behind the rows that `node` published in `store`; False if none need it."""
    if not isinstance(node, FunctionNode):
        raise InputValidationError(
            f"{node.label!r} is not a function, so it has no results to adopt."
        )
    lineage, code = Lineage(store.replay()), node.function.identify()
    whole = store.catalog.require(Address(node.pipeline or "", node.label), lineage.replay)
    parts = lineage.parts(whole)
    if any(part.notes.get("parts", {}).get(_OUTPUTS) != code.parts[_OUTPUTS] for part in parts):
        raise InputValidationError(
            f"The outputs of {node.label!r} changed, so old results do not fit."
        )
    earlier = {(part.detail["name"], part.detail["identity"]) for part in parts}
    earlier = {(name, identity) for name, identity in earlier if identity != code.hash}
    results = Store(node.place) if node.place else results
    with results.writing():
        for function in sorted(earlier):
            documents.adopt(results.bucket, code.hash, list(function))
    return bool(earlier)
