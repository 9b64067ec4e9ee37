"""A node as it stands for one run: its layout, its code, and its two hashes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orca_core.functions.binding import Binding, bind
from orca_core.functions.fingerprint import Fingerprint
from orca_core.functions.function import Identity
from orca_core.graph.nodes import FunctionNode, Node, OperatorNode
from orca_core.hashing.values import hex_of
from orca_core.model.frame import Frame
from orca_core.model.records import schema_hash
from orca_core.operators.joins import Join
from orca_core.operators.kernel import extended


@dataclass(frozen=True, eq=False)
class Resolved:
    """A node with what is known of it before any call."""

    node: Node
    layout: Frame
    pipeline_hash: str
    """Covers schemas, code, parameters and topology, and no data."""
    identity: str = ""
    """Covers the node's own code and parameters."""
    inputs: tuple["Resolved", ...] = field(default=(), repr=False)
    """In canonical order where they commute."""

    def chain(self, inputs: Sequence[str]) -> str:
        """This node's link in either identity chain, given the links of its inputs."""
        return inputs[0]


@dataclass(frozen=True, eq=False, kw_only=True)
class ResolvedOperator(Resolved):
    node: OperatorNode
    suffixes: tuple[str, ...]
    """What each input's system tags get added to their names."""

    def chain(self, inputs: Sequence[str]) -> str:
        return _operator_link(self.identity, self.node.kernel.symmetry(len(inputs)), inputs)


@dataclass(frozen=True, eq=False, kw_only=True)
class ResolvedFunction(Resolved):
    node: FunctionNode
    code: Identity
    binding: Binding
    carried: Fingerprint | None
    salt: str
    """The digest of `carried`: the code and objects that travel with the arguments."""

    def note_calls_ended(self) -> None:
        """Keep what the calls did to libraries' objects from counting as an edit."""
        for taken in filter(None, (self.code.code, self.carried)):
            taken.settle()

    def chain(self, inputs: Sequence[str]) -> str:
        return _function_link(self.node, self.identity, inputs[0])


def resolve_source(node: Node, layout: Frame, inputs: Sequence[Resolved] = ()) -> Resolved:
    """A root or derived source, whose pipeline hash is that of its schemas."""
    return Resolved(node, layout.layout(), schema_hash(layout), inputs=tuple(inputs))


def resolve_operator(node: OperatorNode, inputs: Sequence[Resolved]) -> ResolvedOperator:
    """Check an operator against its inputs, and put those that commute in canonical order."""
    kernel, identity = node.kernel, node.kernel.identity()
    symmetry = kernel.symmetry(len(inputs))
    ranks = [(i.pipeline_hash, [r.source_id for r in i.layout.records]) for i in inputs]
    moves = zip(_flat(symmetry, range(len(inputs))), _flat(symmetry, ranks), strict=True)
    ordered = tuple(inputs[source] for _, source in sorted(moves))
    link = _operator_link(identity, symmetry, [parent.pipeline_hash for parent in ordered])
    extends = kernel.merges and len(inputs) > 1
    suffixes = tuple(f"::{link[:8]}:{at}" if extends else "" for at in range(len(inputs)))
    layout = node.predict(extended([parent.layout for parent in ordered], suffixes))
    return ResolvedOperator(
        node=node,
        layout=layout,
        pipeline_hash=link,
        identity=identity,
        inputs=ordered,
        suffixes=suffixes,
    )


def resolve_function(node: FunctionNode, parent: Resolved) -> ResolvedFunction:
    """Check a function against its input, and take the identity of its code as it is now."""
    layout = node.predict([parent.layout])
    binding, code = bind(node.function, parent.layout, node.params), node.function.identify()
    binding = replace(binding, place=code.code.place if code.code else None)
    carried = binding.carried()
    salt = carried.digest if carried else ""
    types = [
        [argument.name, argument.type.spec, argument.type.optional]
        for argument in binding.arguments
    ]
    identity = hex_of(code.hash, salt, binding.constants_digest, types)
    return ResolvedFunction(
        node=node,
        layout=layout,
        pipeline_hash=_function_link(node, identity, parent.pipeline_hash),
        identity=identity,
        inputs=(parent,),
        code=code,
        binding=binding,
        carried=carried,
        salt=salt,
    )


def _function_link(node: FunctionNode, identity: str, parent: str) -> str:
    link = hex_of(identity, parent)
    if node.keeps_input:  # as if the result were joined back to the input
        return _operator_link(Join().identity(), frozenset({0, 1}), [parent, link])
    return link


def _operator_link(identity: str, symmetry: Collection[object], inputs: Sequence[str]) -> str:
    def fill(shape: Any) -> object:
        if isinstance(shape, int):
            return inputs[shape]
        parts = [fill(part) for part in shape]
        return {"any order": sorted(map(hex_of, parts))} if isinstance(shape, frozenset) else parts

    return hex_of(identity, fill(symmetry))


def _flat(shape: Any, ranks: Sequence[Any]) -> list[int]:
    """The positions in `shape`, with those that commute sorted by `ranks`."""
    if isinstance(shape, int):
        return [shape]
    parts = [_flat(part, ranks) for part in shape]
    if isinstance(shape, frozenset):
        parts.sort(key=lambda part: (len(part), [(ranks[at], at) for at in part]))
    return [at for part in parts for at in part]
