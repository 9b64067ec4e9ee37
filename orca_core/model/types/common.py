"""The type that two columns can share."""

from dataclasses import replace

from orca_core.model.types.base import Type
from orca_core.model.types.containers import Dict, List
from orca_core.model.types.numbers import MAX_DIGITS, Fixed, Float, Integer
from orca_core.model.types.paths import Location
from orca_core.model.types.records import Record
from orca_core.model.types.scalars import Bytes, Null, Text, Uuid
from orca_core.model.types.temporal import NANOSECONDS, Date, Ticks, Timestamp, comparable
from orca_core.model.types.unbounded import AnyDatetime, AnyDecimal
from orca_core.model.types.wrappers import Choice


def common_type(a: Type, b: Type) -> Type | None:
    """The type that holds the values of both, in either order; None if there is none.

    Only times can still misfit when cast to it: nanoseconds span fewer years than other units, and
    a bare `datetime` may turn out naive beside a timestamp with a zone.
    """
    common = a if a == b else _widen(a, b) or _widen(b, a)
    return common and common.or_none(a.optional or b.optional)


def _widen(a: Type, b: Type) -> Type | None:
    match a, b:
        case (Null(), _) | (Uuid(), Text()) | (Integer() | Fixed(), AnyDecimal()):
            return b
        case Location(), Location():
            return Location("path")
        case Choice(), _:
            return common_type(a.stored, b)
        case Date(), Date():
            return Date()
        case Bytes(), Bytes():
            return Bytes()
        case Integer(), Integer():
            signed = a.signed or b.signed
            bits = max(kind.bits * (1 if kind.signed == signed else 2) for kind in (a, b))
            return Integer(bits, signed) if bits <= 64 else Fixed(20, 0)
        case Float(), Float():
            return Float(max(a.bits, b.bits))
        case Integer(), Float() if a.bits <= 32:
            return Float()
        case Integer(), Fixed():
            return common_type(Fixed(len(str(a.bounds.stop)), 0), b)
        case Fixed(), Fixed():
            scale = max(a.scale, b.scale)
            digits = max(a.precision - a.scale, b.precision - b.scale) + scale
            return Fixed(digits, scale) if digits <= MAX_DIGITS else AnyDecimal()
        case AnyDatetime(), Timestamp():
            return common_type(Timestamp(zone=b.zone), b)
        case Ticks(), Ticks() if comparable(a, b):
            finer = min(a, b, key=lambda kind: NANOSECONDS[kind.unit])
            mixed = isinstance(a, Timestamp) and isinstance(b, Timestamp) and a.zone != b.zone
            return Timestamp(finer.unit, "UTC") if mixed else finer
        case List(), List() if a.container is b.container:
            element = common_type(a.element, b.element)
            return element and List(element, a.container, a.size if a.size == b.size else None)
        case Dict(), Dict():
            element = common_type(a.element, b.element)
            return element and Dict.of(*element.children)
        case Record(), Record() if type(a) is type(b) and set(a.names) == set(b.names):
            return _record(a, b)
    return None


def _record(a: Record, b: Record) -> Type | None:
    ours, theirs = dict(a.fields), dict(b.fields)
    fields = []
    for name in a.names if a.names == b.names else sorted(a.names):
        if (kind := common_type(ours[name], theirs[name])) is None:
            return None
        fields.append((name, kind))
    alike = (a.name, a.names) == (b.name, b.names)
    return replace(a, fields=tuple(fields)) if alike else Record(tuple(fields))
