"""Ollama's own client: a tool loop whose second reply is streamed, or the embeddings of two texts."""

import argparse
import os
from typing import Any

from ollama import Client


def get_weather(city: str) -> str:
    """Tell the weather in a city."""
    return f"Clear over {city}."


def chat(client: Client, model: str, prompt: str) -> None:
    messages: list[Any] = [{"role": "user", "content": prompt}]
    first = client.chat(model, messages, tools=[get_weather], options={"temperature": 0.5}).message
    results = [get_weather(**call.function.arguments) for call in first.tool_calls or ()]
    messages += [first, *({"role": "tool", "content": result} for result in results)]
    stream = client.chat(model, messages, tools=[get_weather], stream=True)
    print("".join(chunk.message.content or "" for chunk in stream))


def embed(client: Client, model: str, prompt: str) -> None:
    print([len(vector) for vector in client.embed(model, [prompt, "Another text."]).embeddings])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("api", choices=("chat", "embed"))
    for option in ("--url", "--model", "--prompt"):
        parser.add_argument(option, required=True)
    args = parser.parse_args()
    print(f"pid={os.getpid()}", flush=True)
    (chat if args.api == "chat" else embed)(Client(args.url), args.model, args.prompt)
