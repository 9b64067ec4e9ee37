"""A user's subclass of `DataFunctionBase` as the plain function that the evaluator calls."""

import copy
from inspect import Parameter
from typing import Any

from orca_core.errors import InputValidationError
from orca_core.functions.function import DataFunctionBase, PythonDataFunction
from orca_core.model.datagrams import Data
from orca_core.model.schema import Schema


def as_python(function: DataFunctionBase) -> PythonDataFunction:
    """`function` if it wraps a Python function, or else one that goes through its `direct_call`."""
    kind = type(function)
    if (
        isinstance(function, PythonDataFunction)
        and kind.direct_call is PythonDataFunction.direct_call
    ):
        return function
    inputs, outputs = (_schema(function, name) for name in ("input_schema", "output_schema"))
    here = copy.copy(function)
    vars(here).pop("_executor", None)  # an executor is no part of identity

    def call(**arguments: Any) -> dict[str, Any]:
        return dict(here.direct_call(Data(arguments)))

    adapted = PythonDataFunction(call, name=kind.__name__, returns=dict(outputs.types))
    adapted.parameters = {
        name: Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            default=None if name in inputs.optional_fields else Parameter.empty,
            annotation=type_,
        )
        for name, type_ in inputs.types.items()
    }
    adapted.code = getattr(kind.direct_call, "__code__", None)
    adapted.data_function_type_id = function.data_function_type_id
    adapted.executor = function.executor
    return adapted


def _schema(function: DataFunctionBase, name: str) -> Schema:
    if not hasattr(function, name):
        raise InputValidationError(
            f"{type(function).__name__} needs `{name}` to be used in a pod, "
            f"for example {name} = {{'x': float}}."
        )
    return Schema(getattr(function, name))
