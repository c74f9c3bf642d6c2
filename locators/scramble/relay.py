"""`relay.py HOST PORT CA_FILE`: the far end of the test libraries, run outside the tracer.

It unscrambles what they send and carries it to the provider over real TLS, so the provider's ledger
is the truth for these runs as for any other.
"""

import asyncio
import contextlib
import ssl
import sys

MASK = 0xA5  # as in wire.c
SCRAMBLE = bytes(byte ^ MASK for byte in range(256))


async def pump(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with contextlib.closing(sink), contextlib.suppress(ConnectionError):
        while data := await source.read(1 << 16):
            sink.write(data.translate(SCRAMBLE))
            await sink.drain()


async def serve(host: str, port: str, ca_file: str) -> None:
    trust = ssl.create_default_context(cafile=ca_file)

    async def relay(from_locator: asyncio.StreamReader, to_locator: asyncio.StreamWriter) -> None:
        with contextlib.closing(to_locator):
            from_provider, to_provider = await asyncio.open_connection(host, port, ssl=trust)
            await asyncio.gather(pump(from_locator, to_provider), pump(from_provider, to_locator))

    server = await asyncio.start_unix_server(relay, f"\0tracerig-relay-{port}")
    print("ready", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
