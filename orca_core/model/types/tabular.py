"""The types of Arrow and Polars columns."""

import polars as pl
import pyarrow as pa

from orca_core.errors import UnsupportedTypeError
from orca_core.model.types.base import Type, deeper
from orca_core.model.types.containers import Dict, List
from orca_core.model.types.numbers import MAX_DIGITS, NUMBERS, Fixed
from orca_core.model.types.records import Record
from orca_core.model.types.scalars import SCALARS, Bytes, Text
from orca_core.model.types.temporal import Date, Duration, Time, Timestamp

_BY_ARROW: dict[pa.DataType, Type] = {
    **{kind.arrow: kind for kind in (*SCALARS.values(), *NUMBERS.values(), Date(), Date(64))},
    **dict.fromkeys([pa.large_string(), pa.string_view()], Text()),
    **dict.fromkeys([pa.large_binary(), pa.binary_view()], Bytes()),
}
HUGE_INTEGERS = (pl.Int128, pl.UInt128)


def type_of_arrow(arrow: pa.DataType, depth: int = 0) -> Type:
    """The type of an Arrow column, whatever its layout."""
    depth = deeper(depth)
    match arrow:
        case pa.BaseExtensionType() if not isinstance(arrow, pa.UuidType):
            return type_of_arrow(arrow.storage_type, depth - 1)
        case pa.DictionaryType() | pa.RunEndEncodedType():
            return type_of_arrow(arrow.value_type, depth - 1)
        case pa.MapType():
            key, value = arrow.key_type, arrow.item_type
            return Dict.of(type_of_arrow(key, depth), type_of_arrow(value, depth))
        case pa.FixedSizeListType():
            return List(type_of_arrow(arrow.value_type, depth), size=arrow.list_size)
        case pa.ListType() | pa.LargeListType() | pa.ListViewType() | pa.LargeListViewType():
            return List(type_of_arrow(arrow.value_type, depth))
        case pa.StructType():
            return Record(tuple((field.name, type_of_arrow(field.type, depth)) for field in arrow))
        case pa.TimestampType():
            return Timestamp(arrow.unit, arrow.tz)
        case pa.Time32Type() | pa.Time64Type():
            return Time(arrow.unit)
        case pa.DurationType():
            return Duration(arrow.unit)
        case _ if pa.types.is_decimal(arrow):
            return Fixed(arrow.precision, arrow.scale)
        case pa.FixedSizeBinaryType():
            return Bytes(arrow.byte_width)
        case _ if arrow in _BY_ARROW:
            return _BY_ARROW[arrow]
    raise UnsupportedTypeError(f"The Arrow type {arrow} cannot be stored. Cast or drop the column.")


def type_of_polars(dtype: pl.DataType | type[pl.DataType]) -> Type:
    """The type of a Polars column. Arrow has no 128-bit integers, so those are decimals."""
    if dtype in HUGE_INTEGERS:
        return Fixed(MAX_DIGITS, 0)
    if dtype == pl.Object:
        raise UnsupportedTypeError("Polars' Object dtype names no type. Use the values' class.")
    try:
        return type_of_arrow(pl.Series(dtype=dtype).to_arrow().type)
    except pa.ArrowInvalid as error:
        raise UnsupportedTypeError(f"{dtype} cannot be stored. Cast or drop the column.") from error
