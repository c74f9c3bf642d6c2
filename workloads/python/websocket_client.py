"""Two turns of the OpenAI Responses API on one WebSocket."""

import argparse
import asyncio
import json
import os
import sys

# Not the threaded client: it shares one OpenSSL object between threads, and now and then loses its request.
from websockets.asyncio.client import ClientConnection, connect


async def respond(socket: ClientConnection, model: str, prompt: str) -> str:
    message = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": prompt}]}
    await socket.send(json.dumps({"type": "response.create", "model": model, "input": [message]}))
    text = ""
    while (event := json.loads(await asyncio.wait_for(socket.recv(), 60)))["type"] != "response.completed":
        if event["type"] == "response.output_text.delta":
            text += event["delta"]
        elif event["type"] in ("error", "response.failed", "response.incomplete"):
            sys.exit(f"the call failed: {event}")
    return text


async def converse(url: str, model: str, prompt: str, deflate: bool) -> None:
    async with connect(
        f"{url.replace('http', 'ws', 1)}/responses",
        additional_headers={"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"},
        compression="deflate" if deflate else None,
    ) as socket:
        if deflate and not socket.protocol.extensions:
            sys.exit("the server refused permessage-deflate")
        for turn in (1, 2):
            print(await respond(socket, model, f"{prompt} This is turn {turn}."))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--url", "--model", "--prompt"):
        parser.add_argument(option, required=True)
    parser.add_argument("--deflate", action="store_true", help="insist on permessage-deflate")
    print(f"pid={os.getpid()}", flush=True)
    asyncio.run(converse(**vars(parser.parse_args())))
