"""Two turns of the OpenAI Responses API on one WebSocket."""

import argparse
import json
import os
import sys

from websockets.sync.client import ClientConnection, connect


def respond(socket: ClientConnection, model: str, prompt: str) -> str:
    message = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": prompt}]}
    socket.send(json.dumps({"type": "response.create", "model": model, "input": [message]}))
    text = ""
    while (event := json.loads(socket.recv(timeout=60)))["type"] != "response.completed":
        if event["type"] == "response.output_text.delta":
            text += event["delta"]
        elif event["type"] in ("error", "response.failed", "response.incomplete"):
            sys.exit(f"the call failed: {event}")
    return text


def converse(url: str, model: str, prompt: str, deflate: bool) -> None:
    with connect(
        f"{url.replace('http', 'ws', 1)}/responses",
        additional_headers={"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"},
        compression="deflate" if deflate else None,
    ) as socket:
        if deflate and not socket.protocol.extensions:
            sys.exit("the server refused permessage-deflate")
        for turn in (1, 2):
            print(respond(socket, model, f"{prompt} This is turn {turn}."))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--url", "--model", "--prompt"):
        parser.add_argument(option, required=True)
    parser.add_argument("--deflate", action="store_true", help="insist on permessage-deflate")
    print(f"pid={os.getpid()}", flush=True)
    converse(**vars(parser.parse_args()))
