"""Functions: key the rows, find what is known, call for the rest, and put the answers in order."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cached_property

import polars as pl

from orca_core.engine.cache import Cache, bases_of
from orca_core.engine.calls import Calls, made_with
from orca_core.engine.file_checks import FileCheck
from orca_core.engine.report import NodeReport
from orca_core.engine.run import Run, Settled, partial, settled
from orca_core.engine.sidecars import refuse_shared_calls
from orca_core.engine.steps import causes, drift
from orca_core.engine.steps.failures import Failures
from orca_core.engine.task import Task
from orca_core.errors import CallLimitError
from orca_core.functions.binding import Arguments
from orca_core.graph.resolved import ResolvedFunction
from orca_core.hashing.values import hex_of
from orca_core.model.frame import Column, Frame
from orca_core.model.indexing import locate, positions
from orca_core.model.selection import matches
from orca_core.store.chains import gathered
from orca_core.store.layouts import describe
from orca_core.store.replay import Own
from orca_core.store.results import KEY
from orca_core.store.snapshots import Snapshot


class FunctionStep:
    """One function node in one run. A stream feeds it chunks; `settle` then finds them known."""

    def __init__(self, run: Run, resolved: ResolvedFunction) -> None:
        self._run, self.resolved, self._node = run, resolved, resolved.node
        self._head, self.previous = run.head(self._node)
        self.calls: Calls | None = None
        self._claimed: list[pl.Series] = []
        self._check = FileCheck(bases_of(self._node))

    @cached_property
    def cache(self) -> Cache:
        """What is known without a call."""
        return Cache(self._run, self.resolved, self.previous)

    def recipe(self, parent: Snapshot) -> str:
        """A hash of all that the node's rows are made of, files aside."""
        return hex_of(self.resolved.pipeline_hash, parent.id)

    def unchanged(self, parent: Snapshot) -> Settled | None:
        """The outcome, if the last snapshot still holds."""
        head, previous = self._head, self.previous
        if not (head and previous and head.recipe == self.recipe(parent)):
            return None
        if not self._check.vouches_for(self._run, previous):
            return None
        return replace(self._settled(previous, 0, 0, []), causes=head.causes)

    def turn(self, parent: Snapshot) -> AbstractContextManager[object]:
        """Keep a second run from paying for the same calls."""
        return self._run.turn(self._node, hex_of(self.resolved.identity, parent.data_version))

    def request(self, frame: Frame) -> tuple[Arguments, pl.Series]:
        """Key the rows of `frame`, and give the positions of those that need a call."""
        arguments = self.resolved.binding.of(frame, self.resolved.salt)
        rows = positions(len(frame))
        if arguments.rejected:
            rows = rows.filter(~rows.is_in(list(arguments.rejected)))
        if self._claimed:
            known = self.cache.positions(arguments.keys).is_not_null().gather(rows)
            rows = rows.filter(~known)
            rows = rows.filter(
                locate(arguments.keys.gather(rows), pl.concat(self._claimed)).is_null()
            )
        return arguments, self.cache.misses(arguments.keys, rows) if len(rows) else rows

    def submit(self, frame: Frame, on_commit: Callable[[], None] | None = None) -> Arguments:
        """Queue the calls that `frame` needs."""
        arguments, misses = self.request(frame)
        if len(misses):
            needed, allowed = (
                len(misses) + sum(map(len, self._claimed)),
                self._node.config.max_calls,
            )
            if allowed is not None and needed > allowed:
                raise CallLimitError(
                    f"Node {self._node.label!r} needs {needed:,} calls, and max_calls is "
                    f"{allowed:,}. `plan()` says why. Raise the limit, or try run(limit=...)."
                )
            task = Task(arguments.keys, arguments.columns, self._node.function.batch_size)
            task = task if len(misses) == len(frame) else task.take(misses)
            self._claimed.append(task.keys)
            self.calls = self.calls or Calls(self._run, self.resolved, self.cache, on_commit)
            self.calls.submit(task, len(frame) - len(misses))
            self._run.publisher.go_ahead()
        return arguments

    def finished(
        self, frame: Frame, keys: pl.Series, rejected: dict[int, str]
    ) -> tuple[Frame, int, bool]:
        """For the leading rows whose calls have ended: the output, the count, and if any failed."""
        over = not self.calls or self.calls.is_over()
        ended = locate(keys, self.cache.known()[KEY]).is_not_null()
        if self.calls and (raised := list(self.calls.failures)):
            ended |= keys.is_in(pl.Series(raised, dtype=pl.UInt128).implode())
        ended = ended.scatter(list(rejected), True) if rejected else ended
        count = len(frame) if over or ended.all() else int(ended.arg_min() or 0)
        frame, rejected = (
            frame.slice(0, count),
            {at: why for at, why in rejected.items() if at < count},
        )
        own, answered = self.answers(frame, keys.head(count), rejected)
        return self.output(frame, own, answered), count, not answered.all()

    def stop(self) -> None:
        """End a stream's calls, and keep what has finished."""
        if self.calls:
            self.calls.close()

    def answers(
        self, frame: Frame, keys: pl.Series, rejected: dict[int, str]
    ) -> tuple[Own, pl.Series]:
        """The outputs for the rows that have a result, and for each row whether it has one."""
        at, known = self.cache.positions(keys), self.cache.known()
        at = at.scatter(list(rejected), None) if rejected else at
        answered = at.is_not_null()
        if at.has_nulls():
            frame, keys, at = frame.filter(answered), keys.filter(answered), at.drop_nulls()
        table, results = gathered(pl.DataFrame(known.get_columns()[1:]), at), self.cache.results
        outputs = zip(self._node.function.outputs.types.items(), results.names, strict=True)
        data = {n: Column(t, table.get_column(s), results.loader(s)) for (n, t), s in outputs}
        return Own(replace(frame, data=data), keys), answered

    def output(self, frame: Frame, own: Own, answered: pl.Series) -> Frame:
        """The rows that the node passes on."""
        if not self._node.keeps_input:
            return own.frame
        return replace(own.frame, data={**frame.filter(answered).data, **own.frame.data})

    def settle(self, parent: Settled) -> Settled:
        """Bring the node up to date."""
        assert parent.snapshot
        run, node = self._run, self._node
        if parent.complete and (same := self.unchanged(parent.snapshot)):
            return same
        whole = run.frame(parent.snapshot)
        frame = self.chosen(whole)
        complete = parent.complete and len(frame) == len(whole)
        arguments = self.submit(frame)
        if self.calls:
            self.calls.finish()
        own, answered = self.answers(frame, arguments.keys, arguments.rejected)
        refuse_shared_calls(arguments.columns, self.cache.check.rested)
        failures = Failures(frame, arguments, answered, self.calls)
        computed = self.calls.computed if self.calls else 0
        notes, errors = failures.notes(), failures.publish(run, self.resolved)
        if run.options.where and len(whole) and not len(frame):
            notes.append(f"no row has the tags {dict(run.options.where)}")
        why = self.causes(parent)
        if failures.stopped or (len(failures) and node.config.on_error == "raise"):
            cached = max(len(own.frame) - computed, 0)
            report = NodeReport(node.kind, "failed", len(frame), computed, cached, len(failures))
            return Settled(replace(report, notes=notes, errors=errors, reasons=why))
        output = self.output(frame, own, answered)
        draft = self._draft(parent.snapshot, output, own, arguments, complete)
        snapshot, _ = run.keep(
            node, draft, own=own, frame=output, previous=self.previous, complete=complete
        )
        if complete:
            run.publish(
                node, snapshot, None if len(failures) else self.recipe(parent.snapshot), why
            )
        outcome = self._settled(
            snapshot, computed, len(failures), notes, reasons=why, errors=errors
        )
        return outcome if complete else partial(outcome)

    def chosen(self, frame: Frame) -> Frame:
        """The rows that a trial leaves in."""
        where, limit = self._run.options.where, self._run.options.limit
        if applicable := {
            name: value for name, value in (where or {}).items() if name in frame.tags
        }:
            frame = frame.filter(matches(frame, applicable))
        return frame if limit is None else frame.slice(0, limit)

    def causes(self, parent: Settled) -> list[str]:
        """Why rows may need a call. Files count once `request` has looked at them."""
        before = self.previous.notes.get("parts", {}) if self.previous else {}
        own = causes.of_code(before, self._parts())
        if (stale := {**self._check.changed, **self.cache.check.changed}) and self.previous:
            # Results from before an earlier edit are stale too, and that edit is no news.
            self._check.vouches_for(self._run, self.previous)
            own += causes.of_files(path for path in stale if path in self._check.changed)
        if self._head and self._head.recipe is None:
            own.append("rows failed last time")
        return causes.combined(own, [parent], self.previous)

    def _parts(self) -> dict[str, str]:
        binding = self.resolved.binding
        passed = {"params=": hex_of(binding.constants_digest, self.resolved.salt)}
        columns = [[argument.name, argument.type.spec] for argument in binding.arguments]
        return {**self.resolved.code.parts, **passed, "the input columns": hex_of(columns)}

    def _draft(
        self, parent: Snapshot, output: Frame, own: Own, arguments: Arguments, complete: bool
    ) -> Snapshot:
        node, resolved, cache = self._node, self.resolved, self.cache
        own_store = cache.results.bucket.place == self._run.replay.bucket.place
        cache.check.rest_on(arguments.files)
        write = complete and bool(self._run.address(node))
        return Snapshot(
            "",
            "function",
            len(output),
            parent.data_version,
            resolved.pipeline_hash,
            describe(output),
            (parent.id,),
            detail={
                "name": node.function.name,
                "identity": resolved.code.hash,
                "columns": resolved.binding.columns(),
                "keeps_input": node.keeps_input,
            },
            notes={
                "parts": self._parts(),
                "params": node.params_digest(),
                "made_with": cache.made_with,
                "seconds_per_call": cache.seconds_per_call,
                "deterministic": node.function.deterministic,
                "on_error": node.config.on_error,
                "results_store": None if own_store else cache.results.bucket.place.url,
            },
            files=cache.check.record(self._run, write),
            table=f"nodes/{resolved.pipeline_hash}",
            stored=describe(own.frame) if node.keeps_input else None,
        )

    def _settled(
        self, snapshot: Snapshot, computed: int, failed: int, notes: list[str], **more: object
    ) -> Settled:
        cached = max(snapshot.rows - computed, 0)
        pinned = self._node.function.version is not None
        notes += drift.notes(snapshot.notes["made_with"], made_with(self.resolved), pinned)
        saved = cached * snapshot.notes["seconds_per_call"]
        more |= {"rows": snapshot.rows + failed, "computed": computed, "cached": cached}
        more |= {"failed": failed, "seconds_saved": saved, "notes": notes}
        return settled(self._node, snapshot, self.previous, **more)
