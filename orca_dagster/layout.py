"""Where a pipeline's nodes stand in the asset graph. Nothing here reads a source or a store."""

from collections.abc import Mapping
from functools import cached_property
from typing import TypedDict, Unpack

import dagster as dg

import orca_core as orca
from orca_dagster.address import declared_address
from orca_dagster.translator import OrcaTranslator

Key = dg.AssetKey | dg.AssetSpec | dg.AssetsDefinition | str | list[str]
"""An asset or its key, which as text is `prefix/name`."""


class AssetOptions(TypedDict, total=False):
    """The keyword arguments of `orca_assets` and `build_definitions`."""

    translator: OrcaTranslator
    partitions: tuple[str, dg.PartitionsDefinition]
    """A tag, and the static, dynamic or time partitions that its values fall in."""
    inputs: Mapping[str, Key | dg.AssetIn]
    """For the label of each `DatasetSource(None, ...)`, the asset whose value it takes."""
    producers: Mapping[str, Key]
    """For a source's label, the asset that writes the table or files that it reads."""
    retry_policy: dg.RetryPolicy


class Layout:
    """A pipeline's nodes and their asset specs, by label."""

    def __init__(self, pipeline: orca.Pipeline, **options: Unpack[AssetOptions]) -> None:
        if unknown := options.keys() - AssetOptions.__annotations__.keys():
            raise orca.InputValidationError(
                f"There is no option {min(unknown)!r}. "
                f"The options are {list(AssetOptions.__annotations__)}."
            )
        for name, given, kind, example in [
            (
                "pipeline",
                pipeline,
                orca.Pipeline,
                "one Pipeline; join several with Definitions.merge",
            ),
            ("translator", options.get("translator"), OrcaTranslator | None, "an instance"),
            ("partitions", options.get("partitions"), tuple | None, "(tag, PartitionsDefinition)"),
        ]:
            if not isinstance(given, kind):
                raise orca.InputValidationError(
                    f"{name} is a {type(given).__name__}. Give {example}."
                )
        self.pipeline, self.nodes = pipeline, pipeline.nodes
        self.translator = options.get("translator") or OrcaTranslator()
        self.retry_policy = options.get("retry_policy")
        self.partitions_def: dg.PartitionsDefinition | None
        self.tag, self.partitions_def = options.get("partitions") or ("", None)
        self.partitioned = set(pipeline.partitioned_by(self.tag) if self.partitions_def else ())
        self.inputs = {
            label: given if isinstance(given, dg.AssetIn) else dg.AssetIn(_key(given))
            for label, given in options.get("inputs", {}).items()
        }
        self.feeders = {label: in_.key or _key(label) for label, in_ in self.inputs.items()}
        self._producers = {label: _key(key) for label, key in options.get("producers", {}).items()}
        self._check()
        self._translated = {n: self.translator.get_asset_spec(n) for n in self.nodes.values()}
        self.keys = {label: self._translated[node].key for label, node in self.nodes.items()}

    def spec(self, node: orca.Node) -> dg.AssetSpec:
        """The translator's spec, with what running the node depends on."""
        spec = self._translated[node]
        given = self._producers.get(node.label) or self.feeders.get(node.label)
        with node.blamed():
            code_version = node.code_version()
        return spec.replace_attributes(
            deps=[*spec.deps, *([given] if given else self.parents(node))],
            code_version=code_version,
            partitions_def=self.partitions_def if node.label in self.partitioned else None,
            metadata={**spec.metadata, **declared_address(self.pipeline, node.label)},
        )

    def parents(self, node: orca.Node) -> dict[dg.AssetKey, orca.Node]:
        """The nodes whose rows `node` takes, by asset key."""
        parents = node.inputs
        if isinstance(node, orca.DerivedNode) and not parents:
            pipeline, label = node.origin
            parents = (
                orca.DerivedNode(
                    pipeline=pipeline, label=label, source_id=label, origin=node.origin
                ),
            )
            if node.label in self._producers:
                return {self._producers[node.label]: parents[0]}
        return {
            (self._translated.get(parent) or self.translator.get_asset_spec(parent)).key: parent
            for parent in parents
        }

    def partition(self, key: str) -> orca.Partition:
        """The rows that one of Dagster's partition keys stands for."""
        if not self.partitions_def:
            raise orca.InputValidationError(f"{self.pipeline.name!r} has no partitions.")
        if isinstance(self.partitions_def, dg.TimeWindowPartitionsDefinition):
            window = self.partitions_def.time_window_for_partition_key(key)
            return orca.Partition(self.tag, key, (window.start, window.end))
        return orca.Partition(self.tag, key)

    @cached_property
    def selection(self) -> dg.AssetSelection:
        """The nodes, and the ordinary assets that stand between them."""
        own = dg.AssetSelection.assets(*self.keys.values())
        return own.downstream() & own.upstream() if self.inputs or self._producers else own

    def _check(self) -> None:
        name = self.pipeline.name
        if isinstance(self.partitions_def, dg.MultiPartitionsDefinition):
            raise orca.InputValidationError(
                f"The partitions of {name!r} follow one tag, so they cannot have two dimensions."
            )
        if self.partitions_def and not self.partitioned:
            raise orca.InputValidationError(
                f"No source of {name!r} has the tag {self.tag!r}, which partitions= names."
            )
        roots = [label for label, node in self.nodes.items() if not node.inputs]
        if unknown := self._producers.keys() - set(roots):
            raise orca.InputValidationError(
                f"producers= names {min(unknown)!r}, but the sources of {name!r} are {roots}."
            )
        fed = {label for label in roots if orca.dataset_of(self.nodes[label])}
        if unknown := self.inputs.keys() - fed:
            raise orca.InputValidationError(
                f"inputs= names {min(unknown)!r}, which cannot take a value. Declare that source "
                f"in {name!r} as orca.DatasetSource(None, {min(unknown)!r}, tag_columns)."
            )


def _key(key: Key) -> dg.AssetKey:
    return dg.AssetKey.from_user_string(key) if isinstance(key, str) else dg.AssetDep(key).asset_key
