import uuid
from datetime import date, timedelta
from decimal import Decimal

import pytest
from xxhash import xxh3_128_digest

from orca_core import ContentHash, InputValidationError, UnsupportedTypeError
from orca_core.hashing.values import hash_value

GOLDEN = [
    (None, "ce49a64a47feba855ec64c9958a342f0"),
    (True, "019cc2eaf85f2f7c4cf20474145ea7e0"),
    (-129, "fdf28bcb0e9f2af9d18b33e078585234"),
    (2**70, "b9394b5a865cadbcadb4302bd323c6f1"),
    (-0.0, "9b19d36c3cc1c974be8ca5cfc9392392"),
    (float("nan"), "1821eb98606b235e79f8241b002993e3"),
    ("é", "b6a109c112db1c3bbfa45d2ffeac452a"),
    (b"a", "bc0d21a4332673005262d4891ab614a2"),
    ([1, "a"], "e6f757c0a274b5d1887b1ba1ec9f6496"),
    ({"a": 1}, "3fed274dda1d7e74150189e094950f26"),
    ({1, 2}, "6b8ad61340c79f78aa4dbcb61a9b078e"),
    (date(2024, 1, 2), "a8a2413a891c1aa7cdf8275e78cb41aa"),
    (timedelta(1), "8a4c421bfa54b7b17918856cac7fee85"),
    (Decimal("1.50"), "8ff039f2f3bff64b320e2c71a3d6b4bb"),
    (uuid.UUID(int=1), "7891d0520ac48839446f25109c0c2a5b"),
]


@pytest.mark.parametrize(("value", "digest"), GOLDEN)
def test_golden_vectors(value, digest):
    assert hash_value(value).to_hex() == digest


def test_the_encoding_is_the_documented_one():
    def item(tag, payload):
        return tag + len(payload).to_bytes(8, "little") + payload

    encoded = item(b"l", item(b"s", b"ab") + item(b"i", b"\x05"))
    assert hash_value(["ab", 5]).digest == xxh3_128_digest(encoded)


def test_values_that_python_takes_for_equal_differ():
    values = [0, 0.0, -0.0, False, "0", b"0", None, [], {}, set(), ["a", "b"], ["ab"], [["a"], "b"]]
    assert len({hash_value(value) for value in values}) == len(values)


def test_the_order_of_a_mapping_plays_no_part():
    assert hash_value({"a": 1, "b": 2}) == hash_value({"b": 2, "a": 1})


def test_an_unsupported_type_and_a_cycle_are_errors():
    cycle = []
    cycle.append(cycle)
    with pytest.raises(UnsupportedTypeError, match="type object"):
        hash_value(object())
    with pytest.raises(UnsupportedTypeError, match="200 levels"):
        hash_value(cycle)


def test_conversions():
    digest = ContentHash("m_v1", bytes(range(16)))
    assert digest.to_hex() == "000102030405060708090a0b0c0d0e0f"
    assert digest.to_hex(4) == "0001"
    assert digest.to_int() == 0x000102030405060708090A0B0C0D0E0F
    assert digest.to_uuid() == uuid.UUID(digest.to_hex())
    assert digest.to_base64() == "AAECAwQFBgcICQoLDA0ODw=="
    assert (
        ContentHash.from_string(digest.to_string()) == digest != ContentHash("m_v2", digest.digest)
    )
    with pytest.raises(InputValidationError, match="method:hex"):
        ContentHash.from_string("00")
