"""Building blocks for tasks and threads that end cleanly."""

import asyncio
import ctypes
import os
import signal
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import copy_context
from typing import Any, TypeVar

T = TypeVar("T")

INTERRUPTIBLE = 0.1
"""How long the main thread waits at a time, since Ctrl-C may not end a wait that has no timeout."""


@contextmanager
def plain_ctrl_c() -> Iterator[None]:
    """Within the block, Ctrl-C raises once, on the main thread, as it does without Polars.

    Polars puts a handler of its own before Python's. If any thread is in Polars when that fires,
    Polars raises on every thread until the last has left, so finished rows could not be committed.
    It also has the system resume a blocked call. `signal` cannot see or restore that handler.
    """
    handler = signal.getsignal(signal.SIGINT)
    on_main = threading.current_thread() is threading.main_thread()
    if handler is None or not on_main or os.name != "posix":
        yield
        return
    sigaction, saved = ctypes.pythonapi.sigaction, ctypes.create_string_buffer(1024)
    sigaction(signal.SIGINT, None, saved)
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is handler:
            sigaction(signal.SIGINT, saved, None)


async def together(*work: Coroutine[Any, Any, None]) -> None:
    """Await all. The first error cancels the rest, and is raised as itself once they have ended."""
    try:
        async with asyncio.TaskGroup() as group:
            for each in work:
                group.create_task(each)
    except BaseExceptionGroup as errors:
        first = errors.exceptions[0]
    else:
        return
    raise first


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """`asyncio.to_thread`, but a cancellation waits for the thread, which would run on anyway."""
    future = asyncio.get_running_loop().run_in_executor(
        None, copy_context().run, function, *arguments
    )
    try:
        return await asyncio.shield(future)
    finally:
        while not future.done():
            with suppress(asyncio.CancelledError):  # the first one is on its way out
                await asyncio.wait([future])


def run_to_completion(work: Coroutine[Any, Any, None]) -> None:
    """Run async work from ordinary code, even where a loop is running, as in a notebook.

    The loop gets a thread of its own, so an interrupt always lands here and never within a task.
    """
    loop = asyncio.new_event_loop()
    task = loop.create_task(work, context=copy_context())

    def drive() -> None:
        while not task.done():
            # These two break out of the loop at once, but they also reach `task` as its error.
            with suppress(KeyboardInterrupt, SystemExit):
                loop.run_until_complete(asyncio.wait([task]))
        loop.run_until_complete(loop.shutdown_asyncgens())
        loop.run_until_complete(loop.shutdown_default_executor())

    with ThreadPoolExecutor(1, "orca-loop") as thread:
        try:
            driving = thread.submit(drive)
            while not ends_within(INTERRUPTIBLE, driving):
                pass
        finally:
            loop.call_soon_threadsafe(task.cancel)
            thread.submit(loop.close)
    task.result()


def in_daemon(work: Callable[[], None]) -> Future[None]:
    """Start `work` on a thread that, unlike a pool's, does not keep the interpreter from ending."""
    future: Future[None] = Future()

    def run() -> None:
        try:
            work()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=[run], name="orca-call", daemon=True).start()
    return future


def ends_within(seconds: float, future: Future[Any]) -> bool:
    """Wait so long for `future`, and raise its error if it has one."""
    if ended := bool(wait([future], seconds).done):
        future.result()
    return ended
