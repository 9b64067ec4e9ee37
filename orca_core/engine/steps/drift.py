"""Telling when reused results came from code or packages that the key does not cover."""

from collections.abc import Sequence

from orca_core.store.bucket import Document


def notes(used: Sequence[Document], now: Document, pinned: bool) -> list[str]:
    """Compare the code digests and package versions behind results with today's."""
    found = []
    if pinned and now["code"] is None:
        found.append("the code is pinned by version=, and cannot be checked for drift")
    elif pinned and any(entry["code"] != now["code"] for entry in used):
        found.append("the code has drifted since results were made under this version=")
    older = {
        f"{name} {version} (now {now['packages'][name]})"
        for entry in used
        for name, version in entry["packages"].items()
        if now["packages"].get(name, version) != version
    }
    if older:
        found.append(f"reused results came from other package versions: {', '.join(sorted(older))}")
    return found
