"""Secrets: values that reach a function but neither its identity nor the store."""

import json
import os
from urllib.parse import quote, quote_plus

from orca_core.errors import InputValidationError

# A shorter secret could occur in other text by chance, and would then hide an edit to that text.
_DISTINCTIVE_LENGTH = 8

# Value -> (variable's name, the very object that was handed out). Rotated values stay, because a
# global may still hold one.
_revealed: dict[str, tuple[str, str]] = {}


def secret(name: str) -> str:
    """Read the environment variable `name` as a secret.

    Its value is in no identity, so rotating it recomputes nothing, and it is redacted from stored
    errors.
    """
    value = os.environ.get(name)
    if not value:
        raise InputValidationError(
            f"The secret {name!r} is not set. Set the environment variable {name} and run again."
        )
    return remember(name, value)


def redact(text: str) -> str:
    """Replace each secret in `text` by its name, also where it is escaped or URL-encoded."""
    for value, name in revealed().items():
        escaped = (repr(value)[1:-1], json.dumps(value)[1:-1], quote(value), quote_plus(value))
        for spelling in dict.fromkeys((value, *escaped)):
            text = text.replace(spelling, f"<secret {name}>")
    return text


def remember(name: str, value: str) -> str:
    """Treat `value` as the secret `name` from now on."""
    return _revealed.setdefault(value, (name, value))[1]


def revealed() -> dict[str, str]:
    """The names of this process's secrets by value, longest first: one may contain another."""
    return {value: _revealed[value][0] for value in sorted(_revealed, key=len, reverse=True)}


def mask(text: str, secrets: dict[str, str]) -> str:
    """`text` as it counts for an identity, given the secrets from `revealed`."""
    for value, name in secrets.items():
        if len(value) >= _DISTINCTIVE_LENGTH or text is _revealed[value][1]:
            text = text.replace(value, f"\0secret {name}\0")
    return text
