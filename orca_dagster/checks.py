"""The asset checks of a function node.

They give evaluations, because for an `AssetCheckResult` Dagster queries its database again.
"""

import json

import dagster as dg

import orca_core as orca
from orca_dagster.markup import table

FAILED_ROWS, REPRODUCIBLE = "no_failed_rows", "reproducible"
_SAMPLE = 100
_DESCRIPTIONS = {
    FAILED_ROWS: "Passes if no row failed when the function last ran, in any partition.",
    REPRODUCIBLE: f"Passes if new calls on up to {_SAMPLE} rows give the stored results. "
    "It runs only when it is launched without the asset.",
}


def check_specs(node: orca.Node, key: dg.AssetKey) -> list[dg.AssetCheckSpec]:
    """The checks that a node has."""
    described = _DESCRIPTIONS.items() if isinstance(node, orca.FunctionNode) else ()
    return [dg.AssetCheckSpec(name, asset=key, description=what) for name, what in described]


def failed_rows(
    key: dg.AssetKey, node: orca.FunctionNode, store: orca.Store
) -> dg.AssetCheckEvaluation:
    """Fails with the tags and errors of the failed rows, in all partitions."""
    errors = store.errors(node.pipeline or "", node.label)
    if errors.is_empty():
        return dg.AssetCheckEvaluation(key, FAILED_ROWS, passed=True, metadata={"failed": 0})
    skipped = node.config.on_error == "skip"
    return dg.AssetCheckEvaluation(
        key,
        FAILED_ROWS,
        passed=False,
        severity=dg.AssetCheckSeverity.WARN if skipped else dg.AssetCheckSeverity.ERROR,
        metadata={"failed": len(errors), "rows": table(errors[:, :-1])},  # all but the traceback
    )


def reproducible(
    key: dg.AssetKey, pipeline: orca.Pipeline, label: str, store: orca.Store | None
) -> dg.AssetCheckEvaluation:
    """Calls the function again on a sample, and attaches the certificate."""
    certificate = pipeline.verify(label, sample=_SAMPLE, store=store)
    document = dg.MetadataValue.json(json.loads(orca.redact(certificate.to_json())))
    return dg.AssetCheckEvaluation(key, REPRODUCIBLE, certificate.ok, {"certificate": document})
