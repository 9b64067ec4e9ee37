"""Bounded queues between async nodes, with an explicit end."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from typing import Generic, Protocol, TypeVar

from orca_core.errors import OrcaError
from orca_core.functions.config import require_count

T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)


class ChannelClosed(OrcaError):
    """The channel has ended: nothing more can be sent, or nothing is left to receive."""


class WritableChannel(Protocol[T_contra]):
    """The sending end."""

    async def send(self, item: T_contra) -> None:
        """Pass an item on, waiting while the buffer is full."""

    async def close(self) -> None:
        """Say that nothing more will come."""


class ReadableChannel(Generic[T]):
    """The receiving end."""

    def __init__(self, buffer_size: int) -> None:
        self._items: deque[T] = deque()
        self._size, self._closed = buffer_size, False
        self._changed = asyncio.Condition()

    async def receive(self) -> T:
        """The next item. Raises `ChannelClosed` once the channel is closed and drained."""
        async with self._changed:
            await self._changed.wait_for(lambda: self._items or self._closed)
            if not self._items:
                raise ChannelClosed("The channel is closed and drained.")
            self._changed.notify_all()
            return self._items.popleft()

    async def collect(self) -> list[T]:
        """All remaining items."""
        return [item async for item in self]

    async def __aiter__(self) -> AsyncIterator[T]:
        while True:
            try:
                item = await self.receive()
            except ChannelClosed:
                return
            yield item

    async def _put(self, item: T) -> None:
        async with self._changed:
            await self._changed.wait_for(lambda: len(self._items) < self._size or self._closed)
            if self._closed:
                raise ChannelClosed("The channel is closed.")
            self._items.append(item)
            self._changed.notify_all()

    async def _end(self) -> None:
        async with self._changed:
            self._closed = True
            self._changed.notify_all()


class BroadcastChannel(Generic[T]):
    """One writer, and readers that each get every item at their own pace."""

    def __init__(self, buffer_size: int = 64) -> None:
        require_count("buffer_size", buffer_size, 1, optional=False)
        self._size, self._closed = buffer_size, False
        self._readers: list[ReadableChannel[T]] = []

    @property
    def writer(self) -> WritableChannel[T]:
        """The sending end."""
        return self

    def add_reader(self) -> ReadableChannel[T]:
        """A reader, with a buffer of its own, of the items sent from now on."""
        self._readers.append(reader := ReadableChannel[T](self._size))
        reader._closed = self._closed
        return reader

    async def send(self, item: T) -> None:
        """Pass an item to every reader, waiting for those whose buffers are full."""
        if self._closed:
            raise ChannelClosed("The channel is closed.")
        for reader in self._readers:
            await reader._put(item)

    async def close(self) -> None:
        """Say that nothing more will come."""
        self._closed = True
        for reader in self._readers:
            await reader._end()


class Channel(Generic[T]):
    """A buffer of `buffer_size` items between a `writer` and a `reader`."""

    def __init__(self, buffer_size: int = 64) -> None:
        channel = BroadcastChannel[T](buffer_size)
        self.reader, self.writer = channel.add_reader(), channel.writer
