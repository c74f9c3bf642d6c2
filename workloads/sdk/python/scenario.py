"""Plays a case's scenario.json through one SDK. docs/sdk-cases.md describes the file."""

import argparse
import asyncio
import json
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

TOOL = {"name": "get_weather", "description": "The weather in a city."}
TOOL_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


class Forecast(BaseModel):
    city: str
    celsius: list[int]
    dry: bool


class Scenario(BaseModel, extra="forbid"):
    turns: Sequence[Literal["whole", "stream", "helper", "structured"]] = ()
    together: int = 0
    system: str | None = None
    parts: Sequence[str] = ()
    image: str | None = None
    history: int = 0
    padding: int = 0
    tools: bool = False
    reasoning: bool = False
    retries: int = 0
    leave_after: int | None = None
    exit_at_once: bool = False


class Call(NamedTuple):
    id: str | None
    arguments: dict[str, Any]


class Answer(NamedTuple):
    text: str
    calls: Sequence[Call] = ()


class Client(ABC):
    """A conversation. `whole`, `stream` and `helper` each send it, and add the reply to it."""

    def __init__(self, scenario: Scenario, url: str, model: str) -> None:
        self.scenario, self.url, self.model = scenario, url, model
        self.messages: list[Any] = []

    def add_text(self, role: str, text: str) -> None:
        self.messages.append({"role": role, "content": text})

    @abstractmethod
    def add_parts(self, texts: Sequence[str], png_in_base64: str | None) -> None: ...

    @abstractmethod
    def add_results(self, results: Sequence[tuple[Call, str]]) -> None: ...

    @abstractmethod
    def whole(self) -> Answer: ...

    @abstractmethod
    def stream(self) -> Answer:
        """Read the events themselves, and leave after `scenario.leave_after` pieces of text."""

    @abstractmethod
    def helper(self) -> Answer:
        """Let the SDK's helper put the stream together."""

    @abstractmethod
    def structured(self) -> Answer:
        """Have the SDK ask for a Forecast and parse it."""

    @abstractmethod
    async def alone(self, prompt: str, *, stream: bool) -> str:
        """One call outside the conversation, through the SDK's async client."""


def converse(client: Client, prompt: str) -> None:
    scenario = client.scenario
    for number in range(scenario.history):
        client.add_text(("user", "assistant")[number % 2], f"Message {number + 1} of the history.")
    prompt += "".join(f" {number:09}" for number in range(scenario.padding // 10))
    for number, way in enumerate(scenario.turns):
        if number == 0 and (scenario.parts or scenario.image):
            client.add_parts([prompt, *scenario.parts], scenario.image)
        else:
            client.add_text("user", "Go on." if number else prompt)
        while (answer := getattr(client, way)()).calls:
            client.add_results([(call, f"Clear over {call.arguments['city']}.") for call in answer.calls])
        print(answer.text, flush=True)


async def ask_together(client: Client, prompt: str) -> None:
    calls = (client.alone(f"{prompt} Call {n}.", stream=n % 2 == 1) for n in range(client.scenario.together))
    print(*await asyncio.gather(*calls), sep="\n", flush=True)


def play(kind: type[Client]) -> None:
    parser = argparse.ArgumentParser(description=sys.modules[kind.__module__].__doc__)
    for option in ("--scenario", "--url", "--model", "--prompt"):
        parser.add_argument(option, required=True)
    args = parser.parse_args()
    scenario = Scenario(**json.loads(Path(args.scenario).read_bytes()))
    print(f"pid={os.getpid()}", flush=True)
    client = kind(scenario, args.url, args.model)
    converse(client, args.prompt)
    if scenario.together:
        asyncio.run(ask_together(client, args.prompt))
    if scenario.exit_at_once:
        os._exit(0)
