"""What a code object reads, calls and writes, found by running it on symbols."""

import re
from collections import Counter
from functools import reduce
from types import CodeType
from typing import Any, NamedTuple
from weakref import finalize

from orca_core.functions.fingerprint.bytecode import (
    ENDINGS,
    Op,
    code_digest,
    operations,
    parameters,
)
from orca_core.functions.fingerprint.facts import (
    FOREVER,
    TEXT,
    Call,
    Flow,
    Path,
    Site,
    Write,
    is_fixed,
)

_PUSH_NOTHING = ("POP_", "STORE_", "DELETE_", "JUMP", "RAISE", "END_FOR", "KW_")
_WRITE_ONLY = frozenset({"append", "appendleft", "add", "extend", "insert", "update", "clear"})
_NULL = object()
# Frame libraries read variables that text names: `query("x > @LIMIT")`, `sql("FROM table")`.
_NAMED_IN_TEXT = {
    "query": r"(?<!\w)@(\w+)",
    "eval": r"(?<!\w)@(\w+)",
    "sql": r"(?i)\b(?:from|join)\s+(\w+)",
}


class _Sum(NamedTuple):
    operand: Path


_flows: dict[int, Flow] = {}


def flow_of(code: CodeType) -> Flow:
    """Analyse a code object, once in its life."""
    flow = _flows.get(id(code))
    if flow is None:
        flow = Flow(code_digest(code))
        variables: dict[str, Any] = {name: Path("cell", name) for name in code.co_freevars}
        variables |= {name: Path("parameter", name) for name in parameters(code)}
        if "__class__" in code.co_freevars:  # `super()` reads it without an instruction
            flow.reads[variables["__class__"]] = None
        _Machine(code, flow, variables, None).run()
        _flows[id(code)] = flow
        finalize(code, _flows.pop, id(code), None)
    return flow


def _assignments(code: CodeType) -> Counter[str]:
    """How often each variable is assigned, by nested functions too."""
    counts = Counter(op.value for op in operations(code) if op.is_variable and "STORE" in op.name)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            counts.update({k: n for k, n in _assignments(inner).items() if k in inner.co_freevars})
    return counts


def _is_subscript(op: Op) -> bool:
    return op.name == "BINARY_SUBSCR" or (op.name == "BINARY_OP" and op.value == "[]")


def _prefix(start: object) -> Path | None:
    if isinstance(start, Path) and start.kind in ("constant", "prefix") and not start.steps:
        return Path("prefix", start.root) if isinstance(start.root, str) else None
    return None


def _joined(folder: object, name: object) -> Path | None:
    text = _prefix(name) if isinstance(name, Path) and name.kind == "constant" else None
    return folder.then("/", text.root) if text and isinstance(folder, Path) else None


class _Machine:
    """One pass over the instructions with a stack of paths, where None is any other value.

    A variable stands for a path only if it is assigned once, so a copy is never mistaken for the
    original: that would call a constant state, and hide edits to it.
    """

    def __init__(self, code: CodeType, flow: Flow, variables: dict[str, Any], site: Site | None):
        self.code, self.flow, self.variables, self.outer_site = code, flow, variables, site
        self.ops = list(operations(code))
        self.jumps = [(op.offset, op.target) for op in self.ops if op.target is not None]
        self.targets = {target for _, target in self.jumps}
        self.assignments = _assignments(code) + Counter(parameters(code))
        self.stack: list[Any] = []
        self.keywords: tuple[str, ...] = ()
        self.nested: list[tuple[CodeType, Site]] = []
        for name in parameters(code):
            if self.assignments[name] > 1:
                variables.pop(name, None)

    def run(self) -> None:
        arriving: dict[int, list[Any]] = {}
        for index, op in enumerate(self.ops):
            if op.offset in arriving:
                other = arriving.pop(op.offset)
                ended = self.ops[index - 1].name in ENDINGS
                self.stack = other if ended else self._merged(other)
            self._step(op, index)
            if op.target is not None:
                earlier = arriving.get(op.target)
                arriving[op.target] = self._merged(earlier) if earlier else list(self.stack)
                if op.name.endswith("_OR_POP"):
                    arriving[op.target].append(None)
            if op.name in ENDINGS:
                self.stack = []
        for inner, site in self.nested:
            shared = {k: v for k, v in self.variables.items() if k in inner.co_freevars}
            _Machine(inner, self.flow, shared, site).run()

    def _merged(self, other: list[Any]) -> list[Any]:
        merged = []
        for mine, theirs in zip(reversed(self.stack), reversed(other), strict=False):
            merged.append(mine if mine is theirs else None)
            if mine is not theirs:
                self._use(mine, theirs)
        return merged[::-1]

    def _step(self, op: Op, index: int) -> None:
        name, value, push = op.name, op.value, self.stack.append
        if name in ("LOAD_GLOBAL", "LOAD_NAME"):
            self.stack += [_NULL] * (op.effect - 1)
            push(self._read(Path("global", value), index))
        elif name in ("LOAD_FAST", "LOAD_DEREF"):
            push(self._load(value, index))
        elif name == "LOAD_CONST":
            push(self._constant(op))
        elif name in ("LOAD_ATTR", "LOAD_SUPER_ATTR"):
            self.flow.attributes.add(value)
            owner = self._pop(1)[0] if name == "LOAD_ATTR" else self._pop(3)[:0]
            if not is_fixed(owner) and owner != Path("parameter", "self"):
                self.flow.local_attributes.add(value)
            push(owner.then(".", value) if isinstance(owner, Path) else None)
            self.stack += [_NULL] * (op.effect if name == "LOAD_ATTR" else op.effect + 2)
        elif _is_subscript(op):
            push(self._item(*self._pop(2)))
        elif name == "BINARY_OP" and value in ("+", "+=", "-", "-="):
            left, right = self._pop(2)
            self._use(right, None if value.endswith("=") else left)  # counting is not reading back
            push(_prefix(left) or (_Sum(left) if isinstance(left, Path) else self._use(left)[0]))
        elif name == "BINARY_OP" and value == "/":
            push(_joined(*self._use(*self._pop(2))))
        elif name == "BUILD_STRING":
            push(_prefix(self._use(*self._pop(value))[0]))
        elif name == "CONTAINS_OP":
            self._use(self._item(*reversed(self._pop(2))))
            push(None)
        elif name in ("CALL", "CALL_KW"):
            self._call(op)
        elif name.startswith(("STORE_", "DELETE_")) and name != "STORE_SLICE":
            self._store(op)
        elif name in ("IMPORT_NAME", "IMPORT_FROM"):
            self._import(op, index)
        else:
            self._shuffle(op)

    def _shuffle(self, op: Op) -> None:
        if op.name == "PUSH_NULL":
            self.stack.append(_NULL)
        elif op.name == "KW_NAMES":
            self.keywords = op.value
        elif op.name in ("COPY", "SWAP"):
            items = self._pop(op.value)
            if op.name == "SWAP":
                items[0], items[-1] = items[-1], items[0]
            self.stack += [*items, items[0]] if op.name == "COPY" else items
        elif op.name == "FOR_ITER":
            self.stack += [None, self._item(self._use(*self._pop(1))[0], None)]
        elif op.name == "RETURN_VALUE":
            self._use(*self._pop(1))
        elif op.name.startswith(_PUSH_NOTHING):
            self._use(*self._pop(max(-op.effect, 0)))
        elif op.name.startswith(("LOAD_", "BUILD_")) and op.effect > 0:
            self.stack += [None] * op.effect
        elif op.name != "GET_ITER":
            taken = self._use(*self._pop(max(1 - op.effect, 1)))
            self.stack += [None] * (len(taken) + op.effect)

    def _pop(self, count: int) -> list[Any]:
        """The top of the stack. That of an exception handler starts out unknown."""
        return [self.stack.pop() if self.stack else None for _ in range(count)][::-1]

    def _use(self, *values: Any) -> tuple[Any, ...]:
        for value in values:
            if isinstance(value, Path) and value.kind != "constant":
                self.flow.uses[value] = None
        return tuple(value if isinstance(value, Path | _Sum) else None for value in values)

    def _site(self, op: Op) -> Site:
        ends = [target for offset, target in self.jumps if offset < op.offset < target]
        return self.outer_site or Site(id(self.code), op.offset, max(ends, default=FOREVER))

    def _read(self, path: Path, index: int) -> Path:
        """Note an outside name together with the attributes and keys taken from it at once."""
        chain, position = path, index + 1
        while position < len(self.ops) - 1 and self.ops[position].offset not in self.targets:
            op, following = self.ops[position : position + 2]
            is_key = op.name == "LOAD_CONST" and isinstance(op.value, str)
            if op.name == "LOAD_ATTR":
                chain, position = chain.then(".", op.value), position + 1
            elif is_key and _is_subscript(following) and following.offset not in self.targets:
                chain, position = chain.then("[", Path("constant", op.value)), position + 2
            else:
                break
        self.flow.reads[chain] = None
        return path

    def _load(self, name: str, index: int) -> Path | None:
        path: Path | None = self.variables.get(name)
        if path and (path.kind == "import" or path == Path("cell", name)):
            self._read(path, index)
        return path

    def _constant(self, op: Op) -> Path | None:
        values = op.value if isinstance(op.value, tuple | frozenset) else [op.value]
        self.flow.texts.update(value for value in values if isinstance(value, str))
        if isinstance(op.value, CodeType):
            self.nested.append((op.value, self._site(op)))
        for method, pattern in _NAMED_IN_TEXT.items() if isinstance(op.value, str) else ():
            for name in re.findall(pattern, op.value) if method in self.code.co_names else ():
                self.flow.reads[Path("global", name)] = None
        return Path("constant", op.value) if isinstance(op.value, str | int | tuple) else None

    def _item(self, owner: Any, key: Any) -> Path | None:
        (key,) = self._use(key)
        if not isinstance(owner, Path):
            return None
        return owner.then("[", key) if isinstance(key, Path) else owner.then("*")

    def _call(self, op: Op) -> None:
        keywords = self._pop(1)[0].root if op.name == "CALL_KW" else self.keywords
        self.keywords = ()
        items = [item for item in self._pop(op.value + 2) if item is not _NULL]
        callee, *args = [item if isinstance(item, Path) else None for item in items]
        self._use(*args)
        result = None
        if callee:
            self.flow.calls.append(Call(callee, tuple(args), keywords, self._site(op)))
            method = callee.steps[-1][1] if callee.steps else None
            if method not in _WRITE_ONLY:
                self._use(callee)
            if method in ("get", "setdefault") and args:
                result = self._item(callee._replace(steps=callee.steps[:-1]), args[0])
                self._use(result)
            elif callee.names[-2:] == ["path", "join"] and args:
                result = reduce(_joined, args)
            elif callee.names[-1] in ("str", "fspath") and args and not is_fixed(args[0]):
                result = args[0] and TEXT
            elif callee.names[-1] == "Path" and len(args) == 1:
                result = args[0]
        self.stack.append(result)

    def _store(self, op: Op) -> None:
        target: Path | None = None
        if op.name.endswith("_SUBSCR"):
            target = self._item(*self._pop(2))
        elif op.name.endswith("_ATTR"):
            (owner,) = self._pop(1)
            target = owner.then(".", op.value) if isinstance(owner, Path) else None
        elif op.name.endswith("_GLOBAL"):
            target = Path("global", op.value)
        elif self.variables.get(op.value) == Path("cell", op.value):
            target = Path("cell", op.value)
        (value,) = self._use(*self._pop(1)) if op.name.startswith("STORE") else (None,)
        path = value if isinstance(value, Path) else None
        if target:
            counts = isinstance(value, _Sum) and value.operand == target
            self.flow.writes.append(Write(target, path, counts, self._site(op)))
        elif op.is_variable and self.assignments[op.value] == 1 and path:
            self.variables[op.value] = path
            if op.value not in self.code.co_freevars:
                return
        if path and path.kind == "import":
            self.flow.reads[path] = None

    def _import(self, op: Op, index: int) -> None:
        if op.name == "IMPORT_FROM":
            (module,) = self._pop(1)
            self.stack += [module, module.then(".", op.value) if module else None]
            return
        level, names = (self.ops[index - back].value for back in (2, 1))
        self._pop(2)
        name = "." * level + op.value
        self.flow.reads[Path("import", name, ((".", "__name__"),))] = None
        self.stack.append(Path("import", name if names else name.partition(".")[0]))
