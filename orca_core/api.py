"""The public names. `orca_core` serves them from here."""

from orca_core.audit.certificate import Certificate, NodeVerdict
from orca_core.audit.diff import Diff, NodeDiff
from orca_core.audit.executions import Execution
from orca_core.audit.impact import Impact
from orca_core.audit.outdated import Outdated
from orca_core.audit.plan import NodePlan, Plan
from orca_core.audit.provenance import Provenance, resolve
from orca_core.audit.published import Published
from orca_core.audit.trace import Trace
from orca_core.engine.calling import output_dir
from orca_core.engine.channels import (
    BroadcastChannel,
    Channel,
    ChannelClosed,
    ReadableChannel,
    WritableChannel,
)
from orca_core.engine.executors import (
    DataFunctionExecutor,
    LocalExecutor,
    ProcessExecutor,
    RayExecutor,
    ThreadExecutor,
)
from orca_core.engine.progress import Progress
from orca_core.engine.report import NodeReport, RunReport
from orca_core.errors import (
    CallLimitError,
    DamagedStoreError,
    FingerprintError,
    InputValidationError,
    NotFoundError,
    OrcaError,
    RowsFailedError,
    SourceError,
    StoreError,
    UnsupportedTypeError,
)
from orca_core.functions.config import ExecutorType, NodeConfig, PipelineConfig, resolve_concurrency
from orca_core.functions.function import DataFunctionBase, PythonDataFunction
from orca_core.functions.resources import Resource, resource
from orca_core.functions.secrets import redact, secret
from orca_core.graph.nodes import (
    CacheMode,
    DerivedNode,
    FunctionNode,
    Node,
    OperatorNode,
    SourceNode,
)
from orca_core.graph.tracker import TRACKER_MANAGER, BasicTrackerManager, GraphTracker
from orca_core.hashing.content_hash import ContentHash
from orca_core.model.context import DataContext, DataContextMixin
from orca_core.model.datagrams import Data, Datagram, Tag
from orca_core.model.files import Directory, File
from orca_core.model.schema import ColumnConfig, Schema
from orca_core.model.selection import Partition
from orca_core.model.types import register_type
from orca_core.pipeline import Pipeline
from orca_core.pods.base import (
    BinaryOperator,
    DynamicPodStream,
    NonZeroInputOperator,
    StaticOutputPod,
    UnaryOperator,
)
from orca_core.pods.functions import (
    AddResult,
    CachedDataFunction,
    FunctionPod,
    FunctionPodStream,
    PodFunction,
    function_pod,
)
from orca_core.pods.operators import (
    AntiJoin,
    Batch,
    DataAsTags,
    DropDataColumns,
    DropTagColumns,
    Explode,
    GroupBy,
    Join,
    MapData,
    MapTags,
    MergeJoin,
    PolarsFilter,
    SelectDataColumns,
    SelectTagColumns,
    SemiJoin,
    TagsAsData,
    Union,
)
from orca_core.sources.derived import DerivedSource
from orca_core.sources.files import FileSource
from orca_core.sources.memory import (
    ArrowTableSource,
    ArrowTableStream,
    DataFrameSource,
    DictSource,
    ListSource,
)
from orca_core.sources.parquet import ParquetSource
from orca_core.sources.registry import SourceRegistry
from orca_core.sources.root import RootSource
from orca_core.sources.saved import CSVSource, ExcelSource
from orca_core.sources.versioned import DatasetSource, DeltaTableSource, dataset_of
from orca_core.store.catalog import RunRecord
from orca_core.store.repair import Checked
from orca_core.store.store import Store
from orca_core.store.usage import Freed, Usage
from orca_core.stream import Stream

# The specification's names for what `pipeline[label]` gives.
PersistentFunctionNode = FunctionPodStream
PersistentOperatorNode = DynamicPodStream
PersistentSourceNode = RootSource

__all__ = [
    "TRACKER_MANAGER",
    "AddResult",
    "AntiJoin",
    "ArrowTableSource",
    "ArrowTableStream",
    "BasicTrackerManager",
    "Batch",
    "BinaryOperator",
    "BroadcastChannel",
    "CSVSource",
    "CacheMode",
    "CachedDataFunction",
    "CallLimitError",
    "Certificate",
    "Channel",
    "ChannelClosed",
    "Checked",
    "ColumnConfig",
    "ContentHash",
    "DamagedStoreError",
    "Data",
    "DataAsTags",
    "DataContext",
    "DataContextMixin",
    "DataFrameSource",
    "DataFunctionBase",
    "DataFunctionExecutor",
    "Datagram",
    "DatasetSource",
    "DeltaTableSource",
    "DerivedNode",
    "DerivedSource",
    "DictSource",
    "Diff",
    "Directory",
    "DropDataColumns",
    "DropTagColumns",
    "DynamicPodStream",
    "ExcelSource",
    "Execution",
    "ExecutorType",
    "Explode",
    "File",
    "FileSource",
    "FingerprintError",
    "Freed",
    "FunctionNode",
    "FunctionPod",
    "FunctionPodStream",
    "GraphTracker",
    "GroupBy",
    "Impact",
    "InputValidationError",
    "Join",
    "ListSource",
    "LocalExecutor",
    "MapData",
    "MapTags",
    "MergeJoin",
    "Node",
    "NodeConfig",
    "NodeDiff",
    "NodePlan",
    "NodeReport",
    "NodeVerdict",
    "NonZeroInputOperator",
    "NotFoundError",
    "OperatorNode",
    "OrcaError",
    "Outdated",
    "ParquetSource",
    "Partition",
    "PersistentFunctionNode",
    "PersistentOperatorNode",
    "PersistentSourceNode",
    "Pipeline",
    "PipelineConfig",
    "Plan",
    "PodFunction",
    "PolarsFilter",
    "ProcessExecutor",
    "Progress",
    "Provenance",
    "Published",
    "PythonDataFunction",
    "RayExecutor",
    "ReadableChannel",
    "Resource",
    "RootSource",
    "RowsFailedError",
    "RunRecord",
    "RunReport",
    "Schema",
    "SelectDataColumns",
    "SelectTagColumns",
    "SemiJoin",
    "SourceError",
    "SourceNode",
    "SourceRegistry",
    "StaticOutputPod",
    "Store",
    "StoreError",
    "Stream",
    "Tag",
    "TagsAsData",
    "ThreadExecutor",
    "Trace",
    "UnaryOperator",
    "Union",
    "UnsupportedTypeError",
    "Usage",
    "WritableChannel",
    "dataset_of",
    "function_pod",
    "output_dir",
    "redact",
    "register_type",
    "resolve",
    "resolve_concurrency",
    "resource",
    "secret",
]
