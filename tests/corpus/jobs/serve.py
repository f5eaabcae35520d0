"""A replica of a server that gets no request: with threads, or given `asyncio`, with that."""

import asyncio
import http.server
import sys
import threading

from scenario import PHASE, RANK, begin, start_monitor


async def serve():
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0):
        await asyncio.sleep(PHASE)


start_monitor()
begin()
# With `mixed`, the first replica is of another kind than the rest.
if "asyncio" in sys.argv or ("mixed" in sys.argv and RANK == 0):
    asyncio.run(serve())
else:
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
    threading.Timer(PHASE, server.shutdown).start()
    server.serve_forever()
