"""A code object's instructions, freed of what layout, naming and position put into them."""

import dis
import inspect
import marshal
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

import xxhash

_NOISE = frozenset({"NOP", "EXTENDED_ARG", "RESUME", "PRECALL", "NOT_TAKEN", "MAKE_CELL"})
_SYNONYMS = {
    "LOAD_METHOD": "LOAD_ATTR",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_SMALL_INT": "LOAD_CONST",
    "LOAD_CLASSDEREF": "LOAD_DEREF",
    "LOAD_FROM_DICT_OR_DEREF": "LOAD_DEREF",
    "JUMP_NO_INTERRUPT": "JUMP",
}
_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
_VARIABLES = frozenset(dis.haslocal + dis.hasfree)
_CALLING_FLAGS = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)
ENDINGS = frozenset({"JUMP", "RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS", "RERAISE"})


class Op(NamedTuple):
    """One instruction, under a name that is the same in every supported Python."""

    name: str
    value: Any
    offset: int
    effect: int  # on the depth of the stack, where the instruction does not jump
    target: int | None = None
    is_variable: bool = False


def digest(*parts: object) -> str:
    """Hash nested tuples and lists of scalars. Version 2 of `marshal` ignores object identity."""
    return xxhash.xxh3_128_hexdigest(marshal.dumps(parts, 2))  # type: ignore[arg-type]


def parameters(code: CodeType) -> tuple[str, ...]:
    """The names of all parameters, starred ones last."""
    starred = (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).bit_count()
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


def operations(code: CodeType) -> Iterator[Op]:
    """The instructions that do something. A jump's `target` is the offset of one of them."""
    kept, landing = [], {}
    skipped: list[int] = []
    for instruction in dis.get_instructions(code):
        skipped.append(instruction.offset)
        if instruction.opname not in _NOISE:
            kept.append(instruction)
            landing.update(dict.fromkeys(skipped, instruction.offset))
            skipped.clear()
    for each in kept:
        name = each.opname.replace("_FORWARD", "").replace("_BACKWARD", "").replace("_BORROW", "")
        name = _SYNONYMS.get(name, name)
        effect = dis.stack_effect(each.opcode, each.arg, jump=False)
        if each.opcode in _JUMPS:
            yield Op(name, None, each.offset, effect, landing[each.argval])
        elif each.opcode in _VARIABLES and isinstance(each.argval, tuple):
            # From Python 3.13, two neighbours fuse when they share a line.
            for half, variable in zip(name.split("_FAST")[:2], each.argval, strict=True):
                yield Op(f"{half.strip('_')}_FAST", variable, each.offset, 0, None, True)
        else:
            value = code.co_consts[each.arg or 0] if each.opcode in dis.hasconst else each.argval
            if each.opname in ("BINARY_OP", "COMPARE_OP"):
                value = each.argrepr
            elif each.opname == "FORMAT_VALUE" or callable(value):
                value = each.arg
            yield Op(name, value, each.offset, effect, None, each.opcode in _VARIABLES)


def code_digest(code: CodeType, names: dict[str, int] | None = None) -> str:
    """Hash what the code does. Variables and globals are numbered in order of appearance.

    Imported modules go unnamed too: whoever resolves the names hashes what they stand for.
    """
    names = {} if names is None else names
    ops = [op for op in operations(code) if op.name != "PUSH_NULL"]
    position = _positions(ops, len(code.co_code))
    handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    guards = {}
    for handler in handlers:
        for index in range(position[handler.start], position[handler.end]):
            guards[index] = (position[handler.target], handler.lasti)

    rows = []
    for index, op in enumerate(ops):
        name, value = op.name, op.value
        if op.target is not None:
            name, value = _threaded(ops, position, op)
        elif op.is_variable:
            value = names.setdefault(f"{id(code) if 'FAST' in name else ''} {value}", len(names))
        elif name.endswith("_GLOBAL") or name == "IMPORT_NAME":
            value = names.setdefault(f"{name == 'IMPORT_NAME'}:{value}", len(names))
        elif _is_class_label(ops, index):
            value = None
        else:
            value = _constant(value, names)
        rows.append((name, value, guards.get(index)))
    slots = [(names.get(f"{id(code)} {p}"), names.get(f" {p}")) for p in parameters(code)]
    free = [names.get(f" {name}") for name in code.co_freevars]
    counts = (code.co_argcount, code.co_posonlyargcount, code.co_flags & _CALLING_FLAGS)
    return digest(rows, parameters(code), slots, free, counts)


def _positions(ops: list[Op], size: int) -> list[int]:
    """For each offset, the index of the first instruction at or after it."""
    position: list[int] = []
    for index, op in enumerate(ops):
        position += [index] * (op.offset + 1 - len(position))
    return position + [len(ops)] * (size + 1 - len(position))


def _threaded(ops: list[Op], position: list[int], op: Op) -> tuple[str, int]:
    """Follow a jump that lands on a jump, which the compiler does only within one line."""
    name, index = op.name, position[op.target or 0]
    for _ in ops:  # bounded, because `while True: pass` jumps to itself
        landed = ops[index]
        if landed.target is None:
            break
        if landed.name == "JUMP":
            index = position[landed.target]
        elif name.endswith("_OR_POP") and landed.name.startswith(("JUMP_IF", "POP_JUMP_IF")):
            truth = name.split("_")[2]
            if truth in landed.name:
                name, index = landed.name, position[landed.target]
            elif "NONE" not in landed.name:
                name, index = f"POP_JUMP_IF_{truth}", index + 1
            else:
                break
        else:
            break
    return name, index


def _is_class_label(ops: list[Op], index: int) -> bool:
    """Whether this constant is the docstring or position of a class defined inside the code."""
    following = ops[min(index + 1, len(ops) - 1)]
    labels = ("__doc__", "__qualname__", "__firstlineno__")
    return following.name == "STORE_NAME" and following.value in labels


def _constant(value: Any, names: dict[str, int]) -> object:
    if isinstance(value, CodeType):
        return ["code", code_digest(value, names)]
    if isinstance(value, frozenset):
        return ["set", sorted(digest(_constant(item, names)) for item in value)]
    if isinstance(value, tuple):
        return tuple(_constant(item, names) for item in value)
    return value if isinstance(value, str | bytes | int | float) else [repr(value)]
