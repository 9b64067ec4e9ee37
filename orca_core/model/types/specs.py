"""Rebuilding a type from its spec."""

from typing import Any

from orca_core.errors import UnsupportedTypeError
from orca_core.model.types.arrays import FRAMES, Frame, NdArray
from orca_core.model.types.base import Type, deeper
from orca_core.model.types.containers import Dict, List
from orca_core.model.types.numbers import NUMBERS, Fixed
from orca_core.model.types.paths import CLASSES, Location
from orca_core.model.types.records import Record, Tuple
from orca_core.model.types.scalars import SCALARS, Bytes
from orca_core.model.types.temporal import Date, Duration, Time, Timestamp
from orca_core.model.types.unbounded import AnyDatetime, AnyDecimal
from orca_core.model.types.wrappers import REGISTERED, Choice, Custom

_SIMPLE = (
    SCALARS
    | NUMBERS
    | {
        kind.spec: kind
        for kind in (
            *(Date(), Date(64), AnyDatetime(), AnyDecimal(), NdArray()),
            *(Location(kind) for kind in CLASSES),
            *(Frame(library=library) for library in FRAMES),
        )
    }
)
_CONTAINERS = {"list": list, "tuple_of": tuple, "set": set, "frozenset": frozenset}


def from_spec(spec: Any, depth: int = 0) -> Type:
    """The type whose `spec` this is."""
    depth = deeper(depth)
    match spec:
        case str():
            return _SIMPLE.get(spec) or _with_parameters(spec)
        case {"struct": fields}:
            typed = tuple((name, from_spec(field, depth)) for name, field in fields)
            return Record(typed, spec.get("name"))
        case {"tuple": items}:
            return Tuple.of(from_spec(item, depth) for item in items)
        case {"dict": [key, value]}:
            return Dict.of(from_spec(key, depth), from_spec(value, depth))
        case {"literal": values}:
            return Choice.of(tuple(values))
        case {"enum": members, "name": name} | {"flags": members, "name": name}:
            labels, values = zip(*members, strict=True)
            return Choice.of(values, name=name, labels=labels, flags="flags" in spec)
        case {"custom": stored, "name": name}:
            bare = Custom(from_spec(stored, depth), name)
            return next((kind for kind in reversed(REGISTERED.values()) if kind == bare), bare)
        case dict():
            for name in _CONTAINERS.keys() & spec.keys():
                return List(from_spec(spec[name], depth), _CONTAINERS[name], spec.get("size"))
    raise _unknown(spec)


def _with_parameters(spec: str) -> Type:
    name, _, parameters = spec.removesuffix(")").partition("(")
    match [name, *parameters.split(",")]:
        case ["decimal", precision, scale]:
            return Fixed(int(precision), int(scale))
        case ["bytes", size]:
            return Bytes(int(size))
        case ["timestamp", unit, *zone]:
            return Timestamp(unit, *zone)
        case ["time", unit]:
            return Time(unit)
        case ["duration", unit]:
            return Duration(unit)
        case ["ndarray", dtype]:
            return NdArray(dtype=dtype)
    raise _unknown(spec)


def _unknown(spec: Any) -> UnsupportedTypeError:
    return UnsupportedTypeError(f"{spec!r} is no known type. Did a newer version write it?")
