"""Whether code looks at what a file is called or where it is, beyond what it holds.

Which value is a file cannot be told from the code, so any but a global or a constant might be.
"""

from collections.abc import Collection, Iterable, Iterator

from orca_core.functions.fingerprint.facts import TEXT, Flow, Path, is_fixed
from orca_core.model.files import PathUse

_OF_NAME = frozenset({"name", "stem", "suffix", "suffixes", "basename"})
_OF_PATH = frozenset(
    {
        *("parent", "parents", "parts", "relative_to", "with_name", "with_stem", "with_suffix"),
        *("dirname", "splitext", "relpath"),
    }
)


def place_seen_by(flows: Iterable[Flow], ignore: Collection[str]) -> PathUse:
    """How much of a file argument's path may reach the result."""
    names = {name for flow in flows for name in _names(flow)}.difference(ignore)
    return "path" if names & _OF_PATH else "name" if names & _OF_NAME else None


def _names(flow: Flow) -> Iterator[str]:
    yield from flow.local_attributes
    if any(map(_takes_text_apart, flow.uses)):
        yield "parts"  # as in `str(file).split("/")`
    for call in flow.calls:
        *owner, name = call.callee.names
        if TEXT in call.args and (owner == ["re"] or name in ("match", "fullmatch", "search")):
            yield "parts"
        elif call.args and owner[-1:] in ([], ["path"], ["osp"]) and not is_fixed(call.args[0]):
            yield "parts" if name == "split" else name


def _takes_text_apart(path: Path) -> bool:
    if path.kind == "parameter":
        return (".", "path") in path.steps[:-1]
    return path.kind == TEXT.kind and bool(path.steps)
