"""Documents that results and snapshots refer to: executions, lists of files, and adoptions."""

import json

from xxhash import xxh3_64_intdigest

from orca_core.errors import DamagedStoreError
from orca_core.store.bucket import Bucket, Document
from orca_core.store.delta import from_inside, to_inside


def document_id(document: Document) -> int:
    """A number for the content that fits a signed 64-bit column."""
    return xxh3_64_intdigest(json.dumps(document, sort_keys=True).encode()) >> 1


def execution_key(execution: int) -> str:
    """Where the circumstances of some calls are recorded."""
    return f"executions/{execution}.json"


def file_list_key(name: str) -> str:
    """Where the files that a snapshot rests on are listed."""
    return f"filelists/{name}.json"


def with_files_stored(bucket: Bucket, document: Document) -> Document:
    """The form of a document with `files` that stays true when the store is moved."""
    return {**document, "files": {to_inside(bucket, p): d for p, d in document["files"].items()}}


def read_with_files(bucket: Bucket, key: str) -> Document:
    """A document that was written in that form."""
    if (document := bucket.get_document(key)) is None:
        raise DamagedStoreError(bucket.location(key), "missing")
    return {**document, "files": {from_inside(bucket, p): d for p, d in document["files"].items()}}


def adoption_key(identity: str) -> str:
    """Where it says which earlier identities' results count for this one."""
    return f"adoptions/{identity}.json"


def adopted_by(bucket: Bucket, identity: str) -> list[list[str]]:
    """The name and identity of each earlier function whose results count for `identity`."""
    return list((bucket.get_document(adoption_key(identity)) or {}).get("adopted", ()))


def adopt(bucket: Bucket, identity: str, earlier: list[str]) -> None:
    """Record that the results of `earlier`, and those that it adopted, count for `identity`."""
    known = [earlier, *adopted_by(bucket, earlier[1]), *adopted_by(bucket, identity)]
    adopted = list({each[1]: each for each in known if each[1] != identity}.values())
    bucket.put_document(adoption_key(identity), {"identity": identity, "adopted": adopted})
