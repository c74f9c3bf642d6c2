"""Chat Completions calls with httpx, in whichever awkward way the options ask for."""

import argparse
import asyncio
import gzip
import json
import os
import random
import ssl
import sys
import zlib

import brotli
import httpx
import zstandard

ENCODERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
}


def parse_args() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--url", "--model", "--prompt"):
        parser.add_argument(option, required=True)
    parser.add_argument("--calls", type=int, default=1, help="every second one is not streamed")
    parser.add_argument("--at-once", action="store_true", help="make all calls together, and stream them all")
    parser.add_argument("--body-bytes", type=int, default=0, help="add a system message of this size")
    parser.add_argument("--header-bytes", type=int, default=0, help="add a header of this size")
    parser.add_argument("--encoding", choices=ENCODERS, help="compress requests, and ask the same of replies")
    parser.add_argument("--retries", type=int, default=0, help="how often to repeat a call after a 429")
    parser.add_argument("--second-url", help="send every second call there")
    parser.add_argument("--download", help="first fetch this path")
    parser.add_argument("--proxy", help="tunnel through this proxy with CONNECT")
    return parser.parse_args()


def filler(size: int, seed: str) -> str:
    """Text in which no stretch repeats, so that a lost or swapped piece changes it."""
    return random.Random(seed).randbytes(size // 2).hex()


def make_request(client: httpx.AsyncClient, args: argparse.Namespace, number: int) -> httpx.Request:
    messages = [{"role": "user", "content": f"{args.prompt} This is call {number}."}]
    if args.body_bytes:
        messages.insert(0, {"role": "system", "content": filler(args.body_bytes, args.prompt)})
    body = {"model": args.model, "messages": messages}
    if args.at_once or number % 2:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    content = json.dumps(body, ensure_ascii=False).encode()
    headers = {
        "authorization": f"Bearer {os.environ['OPENAI_API_KEY']}",
        "content-type": "application/json",
        "accept-encoding": args.encoding or "identity",
    }
    if args.header_bytes:
        headers["x-padding"] = filler(args.header_bytes, f"header {args.prompt}")
    if args.encoding:
        content, headers["content-encoding"] = ENCODERS[args.encoding](content), args.encoding
    url = args.url if number % 2 else args.second_url or args.url
    return client.build_request("POST", f"{url}/chat/completions", headers=headers, content=content)


def reply_text(response: httpx.Response) -> str:
    if "event-stream" not in response.headers["content-type"]:
        return str(response.json()["choices"][0]["message"]["content"])
    # Split as bytes: as text, U+0085 and U+2028 would end lines too.
    data = [line[5:] for line in response.content.splitlines() if line.startswith(b"data:")]
    choices = [choice for each in data if each.strip() != b"[DONE]" for choice in json.loads(each)["choices"]]
    if not any(choice.get("finish_reason") for choice in choices):
        raise httpx.RemoteProtocolError("the stream ended with no finish_reason")
    return "".join(choice["delta"].get("content") or "" for choice in choices)


async def call(client: httpx.AsyncClient, args: argparse.Namespace, number: int) -> None:
    request = make_request(client, args, number)
    response = await client.send(request)
    for _ in range(args.retries):
        if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            await asyncio.sleep(float(response.headers.get("retry-after", 1)))
            response = await client.send(request)
    print(reply_text(response.raise_for_status()))


async def main(args: argparse.Namespace) -> None:
    trust = ssl.create_default_context()
    async with httpx.AsyncClient(http2=True, verify=trust, proxy=args.proxy, timeout=None) as client:
        if args.download:
            key = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
            (await client.get(args.url + args.download, headers=key)).raise_for_status()
        calls = (call(client, args, number) for number in range(1, args.calls + 1))
        if args.at_once:
            await asyncio.gather(*calls)
        else:
            for each in calls:
                await each


if __name__ == "__main__":
    arguments = parse_args()
    print(f"pid={os.getpid()}", flush=True)
    try:
        asyncio.run(main(arguments))
    except httpx.HTTPError as error:
        sys.exit(f"{type(error).__name__}: {error}")
