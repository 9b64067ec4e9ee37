"""Path patterns such as "{subject}/{day:int}_*.wav"."""

import re
from collections.abc import Callable
from datetime import date
from string import Formatter
from typing import Any

from orca_core.errors import InputValidationError, choices

_FIELDS: dict[str, tuple[str, Callable[[str], Any], type]] = {
    "str": (r"[^/]+?", str, str),
    "int": (r"-?[0-9]+", int, int),
    "float": (r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?", float, float),
    "date": (r"[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{8}", date.fromisoformat, date),
}
_WILDCARDS = {"**/": r"(?:[^/]+/)*", "**": r".*", "*": r"[^/]*"}


class Pattern:
    """Matches relative paths. Names that start with a dot match only if the pattern spells one."""

    def __init__(self, text: str) -> None:
        self.types: dict[str, type] = {}
        self.parsers: dict[str, Callable[[str], Any]] = {}
        self.depth = None if "**" in text else text.count("/") + 1
        parts = [] if re.search(r"(^|/)\.", text) else [r"(?!\.|.*/\.)"]
        try:
            pieces = list(Formatter().parse(text))
        except ValueError as error:
            raise InputValidationError(f"The pattern {text!r} is malformed: {error}.") from None
        for literal, name, kind, _ in pieces:
            parts += [
                _WILDCARDS.get(s) or re.escape(s) for s in re.split(r"(\*\*/|\*\*|\*)", literal)
            ]
            if name in self.types:
                parts.append(f"(?P=f{list(self.types).index(name)})")
            elif name is not None:
                kind = kind or "str"
                if "," in name:
                    raise InputValidationError(
                        f"In the pattern {text!r}, braces name a tag, and list no alternatives. "
                        "Capture that part, as in '*.{suffix}', and filter by it."
                    )
                if not name or kind not in _FIELDS:
                    raise InputValidationError(
                        f"In the pattern {text!r}, write each field as {{name}} or {{name:type}}. "
                        + choices(kind, _FIELDS)
                    )
                parts.append(f"(?P<f{len(self.types)}>{_FIELDS[kind][0]})")
                _, self.parsers[name], self.types[name] = _FIELDS[kind]
        self.match = re.compile("".join(parts), re.DOTALL).fullmatch
