"""A TCP relay on loopback that delays every byte, as a distant link does."""

import asyncio
from contextlib import suppress

from testkit.ports import LOOPBACK

READ_SIZE = 64 << 10


async def start_delayed_link(port: int, target_port: int, round_trip_seconds: float) -> asyncio.Server:
    async def relay(client_reader: asyncio.StreamReader, client_writer: asyncio.StreamWriter) -> None:
        # The connections that are still open when the event loop ends are cancelled.
        with suppress(asyncio.CancelledError):
            server_reader, server_writer = await asyncio.open_connection(LOOPBACK, target_port)
            await asyncio.gather(
                _carry(client_reader, server_writer, round_trip_seconds / 2),
                _carry(server_reader, client_writer, round_trip_seconds / 2),
            )
            server_writer.close()
        client_writer.close()

    return await asyncio.start_server(relay, LOOPBACK, port)


async def _carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    """Copies one direction, and delays its end as much as its bytes."""
    clock = asyncio.get_running_loop().time
    in_transit: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue()

    async def receive() -> None:
        with suppress(OSError):
            while data := await reader.read(READ_SIZE):
                in_transit.put_nowait((clock() + delay, data))
        in_transit.put_nowait((clock() + delay, b""))

    async def deliver() -> None:
        while True:
            arrival, data = await in_transit.get()
            await asyncio.sleep(arrival - clock())
            if writer.is_closing():
                return
            if not data:
                with suppress(OSError):
                    writer.write_eof()
                return
            writer.write(data)

    await asyncio.gather(receive(), deliver())
