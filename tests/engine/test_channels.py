import asyncio

import pytest

import orca_core as orca


def test_items_arrive_in_order_and_then_the_end():
    async def main():
        channel = orca.Channel()
        for item in "abc":
            await channel.writer.send(item)
        await channel.writer.close()
        assert await channel.reader.receive() == "a"
        assert await channel.reader.collect() == ["b", "c"]
        with pytest.raises(orca.ChannelClosed):
            await channel.reader.receive()
        with pytest.raises(orca.ChannelClosed):
            await channel.writer.send("d")

    asyncio.run(main())


def test_a_full_buffer_holds_the_writer_back():
    async def main():
        channel = orca.Channel(buffer_size=1)
        await channel.writer.send(1)
        second = asyncio.create_task(channel.writer.send(2))
        await asyncio.wait([second], timeout=0.01)
        assert not second.done()
        assert await channel.reader.receive() == 1
        await second
        assert await channel.reader.receive() == 2

    asyncio.run(main())


def test_each_reader_of_a_broadcast_gets_everything():
    async def main():
        channel = orca.BroadcastChannel(buffer_size=1)
        readers = [channel.add_reader().collect() for _ in range(2)]

        async def write():
            for item in range(5):
                await channel.writer.send(item)
            await channel.writer.close()

        assert await asyncio.gather(*readers, write()) == [[*range(5)], [*range(5)], None]
        assert await channel.add_reader().collect() == []

    asyncio.run(main())


def test_a_buffer_holds_at_least_one_item():
    with pytest.raises(orca.InputValidationError, match="buffer_size"):
        orca.Channel(0)
