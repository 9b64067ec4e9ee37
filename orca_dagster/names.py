"""Names that Dagster accepts, for names that users chose freely."""

import re
from zlib import crc32


def key_part(name: str) -> str:
    """`name` as one part of an asset key."""
    return _replaced(r"[^A-Za-z0-9_.-]", name)


def identifier(name: str) -> str:
    """`name` as the name of an op, job, sensor or group."""
    return _replaced(r"[^A-Za-z0-9_]", name)


def job_name(pipeline: str, purpose: str) -> str:
    """The name of one of a pipeline's jobs."""
    return f"{identifier(pipeline)}_{purpose}"


def _replaced(refused: str, name: str) -> str:
    plain = re.sub(refused, "_", name)
    # The checksum keeps apart names that differ only in what was replaced.
    return name if plain == name else f"{plain}_{crc32(name.encode()):08x}"
