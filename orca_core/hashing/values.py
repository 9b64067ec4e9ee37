"""The canonical encoding of plain Python structures."""

import struct
from collections.abc import Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from uuid import UUID

from xxhash import xxh3_128_digest

from orca_core.errors import UnsupportedTypeError
from orca_core.hashing.content_hash import ContentHash

VALUE_METHOD = "value_v1"
MAX_DEPTH = 200


def hash_value(value: object) -> ContentHash:
    """Hash scalars and nested sequences, mappings and sets of them."""
    return ContentHash(VALUE_METHOD, xxh3_128_digest(encode(value)))


def hex_of(*parts: object) -> str:
    """The hash of `parts` as 32 hexadecimal digits: the form that names things in a store."""
    return hash_value(parts).to_hex()


def encode(value: object, depth: int = 0) -> bytes:
    """A type tag, the payload's length, and the payload."""
    if depth > MAX_DEPTH:
        raise UnsupportedTypeError(f"Cannot hash a value nested over {MAX_DEPTH} levels deep.")
    tag, payload = _payload(value, depth + 1)
    return tag + len(payload).to_bytes(8, "little") + payload


def _payload(value: object, depth: int) -> tuple[bytes, bytes]:
    match value:
        case str():
            return b"s", value.encode(errors="surrogatepass")
        case list() | tuple():
            return b"l", b"".join([encode(item, depth) for item in value])
        case None:
            return b"n", b""
        case bool():
            return b"t", bytes([value])
        case int():
            return b"i", value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)
        case float():
            return b"f", struct.pack("<d", value if value == value else float("nan"))
        case bytes():
            return b"b", value
        case ContentHash():
            return b"h", value.to_string().encode()
        case Mapping():
            return b"m", _unordered(value.items(), depth)
        case set() | frozenset():
            return b"u", _unordered(value, depth)
        case date() | time():
            return b"d", value.isoformat().encode()
        case timedelta():
            return b"e", encode(value // timedelta(microseconds=1))
        case Decimal():
            return b"c", str(value).encode()
        case UUID():
            return b"g", value.bytes
    raise UnsupportedTypeError(f"Cannot hash a value of type {type(value).__name__}.")


def _unordered(items: Iterable[object], depth: int) -> bytes:
    return b"".join(sorted(encode(item, depth) for item in items))
