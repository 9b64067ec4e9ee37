"""Writes docs/reference.md from the docstrings of the public names."""

import dataclasses
import enum
import inspect
import re
from itertools import groupby
from pathlib import Path

import orca_core
import orca_dagster

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"
FIRST = ("Pipeline", "Stream", "function_pod", "Store", "build_definitions")
SECTIONS = {
    "Pipelines and streams": "orca_core.(pipeline|stream|graph|engine.report)",
    "Sources": "orca_core.sources",
    "Functions": "orca_core.(pods.functions|functions|engine.calling)",
    "Operators": "orca_core.(pods|operators)",
    "Execution": "orca_core.engine",
    "Provenance": "orca_core.audit",
    "Store": "orca_core.store",
    "Data model": "orca_core.(model|hashing)",
    "Errors": "orca_core.errors",
    "Dagster": "orca_dagster",
}


def entries():
    """The name, the object and the docstring of each public name, and of each class's members."""
    for package in (orca_core, orca_dagster):
        for name in sorted(package.__all__, key=lambda name: name not in FIRST):
            value = getattr(package, name)
            generated = dataclasses.is_dataclass(value) and value.__doc__.startswith(f"{name}(")
            yield name, value, None if generated else inspect.getdoc(value)
            for member, inner in members(value) if isinstance(value, type) else ():
                yield f"{name}.{member}", inner, inspect.getdoc(inner)


def members(cls):
    """Methods and properties, but for those of kernels and of bases that have their own entry."""
    public = {getattr(orca_core, name) for name in orca_core.__all__ if name[0].isupper()}
    inherited = {name for base in cls.__mro__[1:] if base in public for name in dir(base)}
    for base in cls.__mro__:
        if re.match(r"orca_(?!core\.operators)", base.__module__):
            for name, value in vars(base).items():
                wanted = inspect.isroutine(value) or isinstance(value, property)
                if wanted and not name.startswith("_") and name not in inherited:
                    inherited.add(name)
                    yield name, getattr(cls, name, value)


def call(name, value):
    """A name with its parameters, without annotations."""
    kinds = (enum.Enum, BaseException)
    if isinstance(value, type) and issubclass(value, kinds):
        return name
    if not (callable(value) and (inspect.isroutine(value) or isinstance(value, type))):
        return name
    parts, keywords = [], False
    for parameter in inspect.signature(value).parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not keywords:
            parts.append("*")
        keywords |= parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_POSITIONAL)
        stars = {parameter.VAR_POSITIONAL: "*", parameter.VAR_KEYWORD: "**"}.get(parameter.kind, "")
        plain = isinstance(parameter.default, str | int | float | tuple | None)
        default = (
            ""
            if parameter.default is parameter.empty
            else f"={parameter.default!r}"
            if plain
            else "=..."
        )
        parts += [] if parameter.name == "self" else [stars + parameter.name + default]
    return f"{name}({', '.join(parts)})"


def render():
    sections = {title: [] for title in SECTIONS}
    for _, group in groupby(entries(), lambda entry: entry[0].partition(".")[0]):
        (name, value, text), *inner = group
        title = next(t for t, pattern in SECTIONS.items() if re.match(pattern, value.__module__))
        lines = [f"### {name}", "", f"`{call(name, value)}`", "", text or "", ""]
        lines += [
            f"- `{call(n.partition('.')[2], v)}`: {' '.join((t or '').split())}"
            for n, v, t in inner
        ]
        sections[title].append("\n".join(lines).strip())
    intro = (
        "# Reference\n\nEvery public name of `orca_core` and `orca_dagster`, from its docstring."
    )
    return (
        "\n\n".join([intro, *(f"## {t}\n\n" + "\n\n".join(e) for t, e in sections.items())]) + "\n"
    )


if __name__ == "__main__":
    PAGE.write_text(render())
