"""Settings of the whole process, which count for the code that is subject to them."""

import decimal
import os
import random
import re
import sys
from collections.abc import Collection, Iterator
from typing import Any

from orca_core.functions.fingerprint.arrays import first_state
from orca_core.functions.fingerprint.effects import Effects

_ARGUMENT_READERS = frozenset({"argv", "parse_args", "parse_known_args"})
_UNSET = decimal.Context()

seeds: dict[int, object] = {}
"""What the `random` module's generator was last seeded with outside a call, by its id."""


def settings(
    effects: Effects, libraries: Collection[str], ignore: Collection[str]
) -> Iterator[tuple[str, object]]:
    """The name and the value of each. Code that makes its own setting is not subject to one."""
    for name in effects.variables:
        if name not in ignore and (id(os.environ), name) not in effects.state:
            yield f"environment variable `{name}`", os.environ.get(name)
    if effects.attributes & _ARGUMENT_READERS and "argv" not in ignore:
        yield "the command line", sys.argv[1:]
    if "decimal" in libraries and effects.used.isdisjoint({"getcontext", "setcontext"}):
        now = _precision(decimal.getcontext())
        yield from [("the decimal context", now)] * (now != _precision(_UNSET))
    if "seed" not in ignore and not effects.seeds:
        for seed in filter(None, map(_seed, effects.generators.values())):
            yield "the random seed", seed


def variables_named(effects: Effects, texts: Collection[str]) -> set[str]:
    """For code that reads the environment, the variables that any of its texts may stand for."""
    if effects.used.isdisjoint({"environ", "getenv", "expandvars"}):
        return set()
    names = {*texts, *re.findall(r"\$\{?(\w+)", " ".join(texts))}
    starts = tuple(text for text in texts if re.fullmatch(r"[A-Z]\w*_", text))
    found = {name for name in os.environ if name in names or name.startswith(starts)}
    return found - effects.secrets - {"_"}


def variables_of(kind: type) -> list[str]:
    """The variables that a `pydantic_settings` class fills its fields from."""
    config = vars(kind).get("model_config")
    if not isinstance(config, dict) or "env_prefix" not in config:
        return []
    fields = vars(kind).get("__pydantic_fields__", {})
    names = {(config["env_prefix"] + name).lower() for name in fields}
    names |= {str(field.validation_alias).lower() for field in fields.values()}
    return [name for name in os.environ if name.lower().partition("__")[0] in names]


def _precision(context: decimal.Context) -> object:
    traps = sorted(signal.__name__ for signal, is_set in context.traps.items() if is_set)
    return context.prec, context.rounding, context.Emin, context.Emax, traps


def _seed(generator: Any) -> object:
    """A shared generator that nobody has seeded differs in every process, and does not count."""
    if isinstance(generator, random.Random):
        return seeds.get(id(generator))
    if id(generator) != id(getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)):
        return None
    state = generator.get_state(legacy=False)["state"]
    is_seeded = generator._bit_generator.seed_seq is None and "key" in state
    words = state["key"].tobytes() if is_seeded else None
    return first_state(generator, words, state.get("pos", 0))
