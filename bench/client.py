"""The measured client: `client.py URL CA_FILE PROMPT [--calls N] [--pad BYTES] [--grow BYTES] [--files DIR]`.

It prints the last reply, then one JSON line of what it timed. It uses the standard library alone, so
that a tracer's cost is not hidden behind a slow client.
"""

import argparse
import http.client
import json
import os
import random
import ssl
import statistics
import time
import urllib.parse
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser()
    for name in ("url", "ca_file", "prompt"):
        parser.add_argument(name)
    parser.add_argument("--calls", type=int, default=1)
    parser.add_argument("--pad", type=int, default=0)
    parser.add_argument("--grow", type=int, default=0)
    parser.add_argument("--files", type=Path)
    args = parser.parse_args()
    timed = {"files": statistics.median(read_files(args.files) for _ in range(5))} if args.files else {}
    context = ssl.create_default_context(cafile=args.ca_file)
    connection = http.client.HTTPSConnection(urllib.parse.urlsplit(args.url).netloc, context=context)
    began = time.monotonic()
    connection.connect()
    history: list[dict[str, str]] = []
    for number in range(args.calls):
        # Random digits, so that compression alone does not make the trace small.
        news = random.Random(number).randbytes(args.grow // args.calls // 2).hex()
        asked = [*history, {"role": "user", "content": f"{args.prompt} {number} {'x' * args.pad}{news}"}]
        reply, times = call(connection, asked)
        if args.grow:
            history = [*asked, {"role": "assistant", "content": reply}]
    timed["call"] = time.monotonic() - began
    print(reply)
    print(json.dumps(timed | times))


def read_files(folder: Path) -> float:
    paths = [entry.path for entry in os.scandir(folder)]
    began = time.monotonic()
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            file.read()
    return time.monotonic() - began


def call(
    connection: http.client.HTTPSConnection, messages: list[dict[str, str]]
) -> tuple[str, dict[str, float]]:
    body = {"model": "tracerig-model", "stream": True, "messages": messages}
    headers = {"Authorization": f"Bearer {os.environ['API_KEY']}", "Content-Type": "application/json"}
    connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
    response = connection.getresponse()
    # From the response's head, which leaves out the time that the provider takes to draw the reply.
    began, pieces, delays = time.monotonic(), [], []
    while piece := response.read1():
        if piece.startswith(b": sent "):
            delays.append((time.monotonic_ns() - int(piece.split(maxsplit=3)[2])) / 1e9)
        pieces.append(piece)
    times = {"stream": time.monotonic() - began} | ({"latency": statistics.median(delays)} if delays else {})
    events = [json.loads(line[5:]) for line in b"".join(pieces).split(b"\n") if line.startswith(b"data:")]
    return "".join(event["choices"][0]["delta"].get("content", "") for event in events), times


if __name__ == "__main__":
    main()
