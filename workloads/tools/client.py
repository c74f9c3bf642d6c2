"""A tool loop over Chat Completions, with a shell and the tools of an MCP server, on the official SDK."""

import argparse
import asyncio
import json
import os
import urllib.request
from typing import Any

from mcp import Client, StdioServerParameters

SHELL = {"name": "shell", "parameters": {"type": "object", "properties": {"command": {"type": "string"}}}}


def ask(url: str, body: dict[str, Any]) -> Any:
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/chat/completions", json.dumps(body).encode(), headers)
    with urllib.request.urlopen(request) as response:
        return json.load(response)["choices"][0]["message"]


async def use(client: Client, call: Any) -> dict[str, str]:
    name, arguments = call["function"]["name"], json.loads(call["function"]["arguments"])
    if name == "shell":
        shell = await asyncio.create_subprocess_shell(arguments["command"], stdout=asyncio.subprocess.PIPE)
        text = (await shell.communicate())[0].decode()
    else:
        result = await client.call_tool(name, arguments)
        text = "\n".join(getattr(part, "text", "") for part in result.content)
    return {"role": "tool", "tool_call_id": call["id"], "content": text}


async def main(args: argparse.Namespace) -> None:
    first, *rest = args.server
    server = StdioServerParameters(command=first, args=rest) if rest else first
    async with Client(server, mode=args.mode) as client:
        offered = [{"name": x.name, "parameters": x.input_schema} for x in (await client.list_tools()).tools]
        tools = [{"type": "function", "function": each} for each in (SHELL, *offered)]
        messages = [{"role": "user", "content": args.prompt}]
        while True:
            reply = ask(args.url, {"model": args.model, "messages": messages, "tools": tools})
            if not reply.get("tool_calls"):
                return print(reply["content"])
            messages += [reply, *await asyncio.gather(*(use(client, call) for call in reply["tool_calls"]))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--url", "--model", "--prompt"):
        parser.add_argument(option, required=True)
    parser.add_argument("--mode", default="auto", help="legacy begins with the handshake of older servers")
    parser.add_argument("server", nargs="+", help="a URL, or a command")
    asyncio.run(main(parser.parse_args()))
