"""How runs and upkeep share a store without a server.

Each holds a lease: a small file that it writes before it looks for the other's, so at least one of
them sees the other. A run that starts during upkeep waits. A run that is under way answers with the
tables and snapshots that it has claimed, goes on using those, and claims no more until upkeep ends.
Claims are kept in memory, so they cost nothing until upkeep asks.
"""

import math
import os
import random
import secrets
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from orca_core.errors import DamagedStoreError, StoreError
from orca_core.hashing.values import hex_of
from orca_core.model import locations
from orca_core.store.bucket import Bucket, Document, Listed

LEASES = ".leases"
PATIENCE = 60.0
"""Seconds for which upkeep waits for runs to answer."""
EXPIRY = 600.0
"""Seconds of silence after which a process on another machine counts as dead."""

_RUNS, _UPKEEP = f"{LEASES}/runs", f"{LEASES}/upkeep"
_held: list["_Lease"] = []
_in_upkeep = ContextVar("in_upkeep", default=False)


class _Lease:
    """A file that says that this process is alive, and a thread that keeps it true."""

    def __init__(self, bucket: Bucket, folder: str) -> None:
        self.bucket = bucket
        self.key = f"{folder}/{_machine()}-{os.getpid()}-{secrets.token_hex(6)}.json"
        self._claims: set[str] = set()
        self._paused_for: list[str] = []
        self._changed, self._ended = threading.Condition(), threading.Event()
        self._renewed = time.time()
        self._failure: StoreError | None = None

    def take(self) -> None:
        """Wait until there is no other upkeep, and hold the lease from then on."""
        while True:
            self._write()
            if not self._upkeep():
                return
            self.bucket.delete(self.key)
            while self._upkeep():
                time.sleep(_pause(self.bucket) * random.random())

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold the lease for a block."""
        keeper = threading.Thread(target=self._keep, name="orca-lease", daemon=True)
        try:
            self.take()
            keeper.start()
            _held.append(self)
            try:
                yield
            finally:
                _held.remove(self)
                self._ended.set()
                keeper.join()
        finally:
            self.bucket.delete(self.key)

    def claim(self, key: str) -> bool:
        """Note that `key` is in use. Gives whether that had to wait for upkeep."""
        with self._changed:
            waited = False
            self.confirm()
            while self._paused_for and key not in self._claims:
                waited = self._changed.wait()
                self.confirm()
            self._claims.add(key)
            return waited

    def confirm(self) -> None:
        """Raise if the lease is gone, as it may be after a suspension or an outage."""
        with self._changed:
            if self._failure or time.time() - self._renewed > EXPIRY / 2:
                self._poll()

    def _keep(self) -> None:
        while not self._ended.wait(_pause(self.bucket)):
            with self._changed:
                try:
                    self._poll()
                except StoreError as error:  # the next claim tries again, and raises
                    self._failure = error
                self._changed.notify_all()

    def _poll(self) -> None:
        upkeep = self._upkeep() if self.key.startswith(_RUNS) else []
        if upkeep != self._paused_for or time.time() - self._renewed > EXPIRY / 10 or self._failure:
            if self.bucket.get(self.key) is None:
                raise StoreError(
                    f"This process was silent for so long that the store at "
                    f"{self.bucket.place.url} took it for dead. Finished rows are kept; run again."
                )
            self._paused_for = upkeep
            self._write()
        self._failure = None

    def _write(self) -> None:
        answer = {"paused_for": self._paused_for, "claims": sorted(self._claims)}
        self.bucket.put_document(self.key, answer, durable=False)
        self._renewed = time.time()

    def _upkeep(self) -> list[str]:
        others = [file for file in _listed(self.bucket, _UPKEEP) if file.key != self.key]
        return sorted(file.key for file in others if self.finds_alive(file))

    def finds_alive(self, other: Listed) -> bool:
        """Whether the holder of another lease is alive. A dead one's lease is removed."""
        machine, pid, _ = os.path.basename(other.key).split("-")
        born = _birth_of(int(pid)) if machine == _machine() else math.inf
        # A process that is younger than the lease may have been given a dead one's id.
        alive = born is not None and (born < other.modified or self._age_of(other) < EXPIRY)
        if not alive:
            self.bucket.delete(other.key)
        return alive

    def _age_of(self, other: Listed) -> float:
        """By the store's clock where this lease shows that, since machines' clocks may differ."""
        own = [f for f in _listed(self.bucket, os.path.dirname(self.key)) if f.key == self.key]
        return (own[0].modified if own else time.time()) - other.modified


@contextmanager
def writing(bucket: Bucket) -> Iterator[None]:
    """Let upkeep know about a block that writes to the store."""
    with _Lease(bucket, _RUNS).held():
        yield


def claim(bucket: Bucket, key: str) -> bool:
    """Keep upkeep off a table or a snapshot, from before its first use until the run ends.

    Gives whether it waited for upkeep, in which case what was read before may be out of date.
    """
    if _in_upkeep.get():
        return False
    ours = [each for each in _held[:] if each.bucket.place == bucket.place and _RUNS in each.key]
    return any([lease.claim(key) for lease in ours])  # noqa: C419


def confirm(bucket: Bucket) -> None:
    """Raise unless this process still holds its leases on the store."""
    for lease in _held[:]:
        if lease.bucket.place == bucket.place:
            lease.confirm()


@contextmanager
def upkeep(
    bucket: Bucket, *, removes: bool = True, alone: bool = False
) -> Iterator[set[str] | None]:
    """Hold off new runs. Gives what the active ones have claimed, or None if there are none.

    With `alone`, wait for the active runs to end.
    """
    if not (removes or locations.is_url(bucket.place.url) or os.access(bucket.place.url, os.W_OK)):
        yield None  # a read-only store takes no lease, and can still be looked at
        return
    lease, deadline = _Lease(bucket, _UPKEEP), time.monotonic() + PATIENCE
    while alone and _active(lease) and time.monotonic() < deadline:
        time.sleep(_pause(bucket))  # without the lease, which would keep them from ending
    token = _in_upkeep.set(True)
    try:
        with lease.held():
            if alone and (runs := _active(lease)):
                raise _in_the_way(bucket, runs[0], "is still active")
            yield _claims(lease)
    finally:
        _in_upkeep.reset(token)


def _claims(lease: _Lease) -> set[str] | None:
    bucket, deadline = lease.bucket, time.monotonic() + PATIENCE
    while True:
        answers = {key: answer for key in _active(lease) if (answer := _answer(bucket, key))}
        silent = [key for key, answer in answers.items() if lease.key not in answer["paused_for"]]
        if not silent:
            return {key for each in answers.values() for key in each["claims"]} if answers else None
        if time.monotonic() > deadline:
            raise _in_the_way(bucket, silent[0], "does not answer")
        time.sleep(_pause(bucket) / 4)


def _active(lease: _Lease) -> list[str]:
    return [file.key for file in _listed(lease.bucket, _RUNS) if lease.finds_alive(file)]


def _in_the_way(bucket: Bucket, key: str, problem: str) -> StoreError:
    return StoreError(
        f"A run in process {key.split('-')[1]} {problem}, so nothing was changed. "
        f"Try again once it has ended. Its lease is {bucket.location(key)}."
    )


def _answer(bucket: Bucket, key: str) -> Document | None:
    try:
        return bucket.get_document(key)
    except DamagedStoreError:  # cut short by a loss of power: silence, until it expires
        return {"paused_for": []}


def _listed(bucket: Bucket, folder: str) -> list[Listed]:
    return [file for file in bucket.list(folder) if file.key.endswith(".json")]


def _pause(bucket: Bucket) -> float:
    return 2.0 if locations.is_url(bucket.place.url) else 0.2


@cache
def _machine() -> str:
    """Processes that agree on this can see each other's ids. Containers differ in it."""
    marks = ("/proc/self/ns/pid", "/proc/sys/kernel/random/boot_id")
    if not all(map(os.path.exists, marks)):
        return hex_of(socket.gethostname())[:12]
    with open(marks[1]) as boot:
        return hex_of(os.readlink(marks[0]), boot.read())[:12]


def _birth_of(pid: int) -> float | None:
    """When a process started; None if it has ended."""
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else float(process.create_time())
    except psutil.NoSuchProcess:
        return None
