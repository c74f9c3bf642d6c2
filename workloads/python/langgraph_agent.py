"""A LangGraph tool loop that calls a Chat Completions API with `requests`. Nothing is instrumented."""

import argparse
import json
import operator
import os
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any, TypedDict

Message = dict[str, Any]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "echo",
            "description": "Run echo, and return what it prints.",
            "parameters": {
                "type": "object",
                "properties": {"text": {"type": "string"}},
                "required": ["text"],
            },
        },
    }
]


class State(TypedDict):
    messages: Annotated[list[Message], operator.add]


def load_openssl_late() -> None:
    """The point of this workload: a tracer finds no OpenSSL at exec, and must notice it arrive."""

    def loaded() -> bool:
        return b"/libssl.so" in Path("/proc/self/maps").read_bytes()

    if loaded():
        sys.exit("OpenSSL was loaded before _ssl was imported. Look for a .pth file that imports ssl.")
    import _ssl  # noqa: F401

    if not loaded():
        sys.exit("this Python links OpenSSL statically. Set LANGGRAPH_PYTHON to a distribution's Python.")


def read_reply(lines: list[bytes]) -> Message:
    """Join a stream's deltas into one assistant message."""
    text, calls = "", {}
    for line in lines:
        if not line.startswith(b"data:") or line.endswith(b"[DONE]"):
            continue
        for choice in json.loads(line[5:])["choices"]:
            text += choice["delta"].get("content") or ""
            for part in choice["delta"].get("tool_calls") or ():
                blank = {"id": part.get("id"), "type": "function", "function": {"name": "", "arguments": ""}}
                function = calls.setdefault(part["index"], blank)["function"]
                for key in function:
                    function[key] += part.get("function", {}).get(key) or ""
    return {"role": "assistant", "content": text} | ({"tool_calls": list(calls.values())} if calls else {})


def run_tools(state: State) -> State:
    results = []
    for call in state["messages"][-1]["tool_calls"]:
        text = json.loads(call["function"]["arguments"])["text"]
        printed = subprocess.run(["echo", "echoed:", text], capture_output=True, text=True, check=True).stdout
        results.append({"role": "tool", "tool_call_id": call["id"], "content": printed})
    return {"messages": results}


def run_graph(url: str, model: str, prompt: str) -> str:
    import requests
    from langgraph.graph import END, START, StateGraph

    session = requests.Session()
    session.headers["Authorization"] = f"Bearer {os.environ['OPENAI_API_KEY']}"

    def call_model(state: State) -> State:
        body = {"model": model, "messages": state["messages"], "tools": TOOLS, "stream": True}
        with session.post(f"{url}/chat/completions", json=body, stream=True) as response:
            response.raise_for_status()
            return {"messages": [read_reply(list(response.iter_lines()))]}

    graph = StateGraph(State)
    graph.add_node("model", call_model)
    graph.add_node("tools", run_tools)
    graph.add_edge(START, "model")
    graph.add_conditional_edges(
        "model", lambda state: "tools" if "tool_calls" in state["messages"][-1] else END
    )
    graph.add_edge("tools", "model")
    final = graph.compile().invoke({"messages": [{"role": "user", "content": prompt}]})
    return str(final["messages"][-1]["content"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--url", "--model", "--prompt"):
        parser.add_argument(option, required=True)
    args = parser.parse_args()
    print(f"pid={os.getpid()}", flush=True)
    load_openssl_late()
    print(run_graph(args.url, args.model, args.prompt))


if __name__ == "__main__":
    main()
