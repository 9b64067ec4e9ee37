"""A digest together with the name of the method that made it."""

import base64
import uuid
from dataclasses import dataclass

from orca_core.errors import InputValidationError


@dataclass(frozen=True, order=True, slots=True)
class ContentHash:
    """A digest and its method. Digests of different methods are never equal."""

    method: str
    digest: bytes

    def to_hex(self, char_count: int | None = None) -> str:
        """The digest in hexadecimal, or its first `char_count` characters."""
        return self.digest.hex()[:char_count]

    def to_int(self) -> int:
        """The digest as a big-endian unsigned integer."""
        return int.from_bytes(self.digest, "big")

    def to_uuid(self) -> uuid.UUID:
        """The digest's 128 bits as a UUID."""
        return uuid.UUID(bytes=self.digest)

    def to_base64(self) -> str:
        """The digest in standard Base64."""
        return base64.b64encode(self.digest).decode()

    def to_string(self) -> str:
        """`method:hex`, which `from_string` reads back."""
        return f"{self.method}:{self.to_hex()}"

    @classmethod
    def from_string(cls, text: str) -> "ContentHash":
        """The inverse of `to_string`."""
        method, _, digits = text.rpartition(":")
        if not method:
            raise InputValidationError(f"{text!r} is not a hash of the form 'method:hex'.")
        return cls(method, bytes.fromhex(digits))

    def __str__(self) -> str:
        return self.to_string()
