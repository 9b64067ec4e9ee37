"""One asset and one op for each node."""

import inspect
from collections.abc import Callable
from typing import Any, Unpack

import dagster as dg

import orca_core as orca
from orca_dagster.checks import check_specs
from orca_dagster.layout import AssetOptions, Layout
from orca_dagster.names import identifier
from orca_dagster.resource import RESOURCE_KEY
from orca_dagster.step import Step


def orca_assets(
    pipeline: orca.Pipeline, **options: Unpack[AssetOptions]
) -> list[dg.AssetsDefinition]:
    """A pipeline's nodes as assets. They need the resources `orca` and `orca_io_manager`."""
    return assets_of(Layout(pipeline, **options))


def assets_of(layout: Layout) -> list[dg.AssetsDefinition]:
    """The assets of a layout, each after its inputs."""
    return [_asset(layout, node) for node in layout.nodes.values()]


def _asset(layout: Layout, node: orca.Node) -> dg.AssetsDefinition:
    spec, fed_by = layout.spec(node), layout.inputs.get(node.label)
    checks = check_specs(node, spec.key)
    return dg.multi_asset(
        name=identifier("__".join(spec.key.path)),
        specs=[spec],
        ins={"value": fed_by} if fed_by else None,
        check_specs=checks,
        can_subset=bool(checks),  # a check can run alone, and a trial materialises nothing
        required_resource_keys={RESOURCE_KEY},
        retry_policy=layout.retry_policy,
        op_tags=layout.translator.get_op_tags(node),
        pool=layout.translator.get_pool(node),
    )(_compute(layout, node.label))


def _compute(layout: Layout, label: str) -> Callable[..., Any]:
    def run(context: dg.AssetExecutionContext) -> Any:
        yield from Step(context, layout, label).events()

    def feed_and_run(context: dg.AssetExecutionContext, value: Any) -> Any:
        step = Step(context, layout, label)
        step.feed(value)
        yield from step.events()

    compute: Callable[..., Any] = feed_and_run if label in layout.inputs else run
    vars(compute)["__signature__"] = inspect.signature(compute)  # Dagster asks 15 times for each op
    return compute
