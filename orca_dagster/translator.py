"""How a node is presented as an asset."""

import warnings

import dagster as dg

import orca_core as orca
from orca_dagster.names import identifier, key_part


class OrcaTranslator:
    """Override a method to follow a project's conventions."""

    def get_asset_spec(self, node: orca.Node) -> dg.AssetSpec:
        """The key, group, description, kinds, owners, tags and automation of a node's asset.

        Dependencies, partitions and the code version are added afterwards. The origin of a derived
        source in another pipeline is passed as a stand-in that has only its pipeline and label, so
        make keys from those two.
        """
        pipeline = node.pipeline or ""
        return dg.AssetSpec(
            [key_part(pipeline), key_part(node.label)],
            group_name=identifier(pipeline),
            description=_description(node),
            kinds={"orca", "python" if isinstance(node, orca.FunctionNode) else "deltalake"},
            tags={"orca/kind": node.kind},
            metadata=_code_reference(node),
        )

    def get_op_tags(self, node: orca.Node) -> dict[str, str]:
        """The tags of a node's op, which executors and run launchers read."""
        return {}

    def get_pool(self, node: orca.Node) -> str | None:
        """The concurrency pool of a node's op."""
        return None


def _description(node: orca.Node) -> str | None:
    match node:
        case orca.FunctionNode():
            return node.function.description
        case orca.SourceNode():
            return f"The rows of a {node.reader.kind}."
        case orca.OperatorNode():
            return f"The operator {node.kernel.kind} on its inputs."
    return "Another node's published rows, as a source and a plain Delta table."


def _code_reference(node: orca.Node) -> dict[str, object]:
    if not (isinstance(node, orca.FunctionNode) and (code := node.function.code)):
        return {}
    with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
        at = dg.LocalFileCodeReference(file_path=code.co_filename, line_number=code.co_firstlineno)
        return {"dagster/code_references": dg.CodeReferencesMetadataValue(code_references=[at])}
