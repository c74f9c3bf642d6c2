"""A tool loop on Amazon Bedrock through boto3, in both of its APIs, whole and streamed."""

import argparse
import json
import os
from typing import Any

import boto3
from botocore.config import Config

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = "Clear over Oslo."


def converse(client: Any, model: str, prompt: str) -> None:
    messages: list[dict[str, Any]] = [{"role": "user", "content": [{"text": prompt}]}]
    tools = {"tools": [{"toolSpec": {"name": "get_weather", "inputSchema": {"json": SCHEMA}}}]}
    request = {"modelId": model, "system": [{"text": "Be brief."}], "messages": messages, "toolConfig": tools}
    first = client.converse(**request, inferenceConfig={"maxTokens": 500})["output"]["message"]
    uses = [block["toolUse"] for block in first["content"] if "toolUse" in block]
    results = [
        {"toolResult": {"toolUseId": use["toolUseId"], "content": [{"text": WEATHER}]}} for use in uses
    ]
    messages += [first, {"role": "user", "content": results or [{"text": "Go on."}]}]
    deltas = (event.get("contentBlockDelta", {}) for event in client.converse_stream(**request)["stream"])
    print("".join(delta["delta"].get("text", "") for delta in deltas if delta))


def invoke(client: Any, model: str, prompt: str) -> None:
    messages: list[dict[str, Any]] = [{"role": "user", "content": prompt}]
    body = {
        "anthropic_version": "bedrock-2023-05-31",
        "max_tokens": 500,
        "messages": messages,
        "tools": [{"name": "get_weather", "input_schema": SCHEMA}],
    }
    first = json.load(client.invoke_model(modelId=model, body=json.dumps(body))["body"])["content"]
    uses = [block for block in first if block["type"] == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": use["id"], "content": WEATHER} for use in uses]
    messages += [{"role": "assistant", "content": first}, {"role": "user", "content": results or "Go on."}]
    stream = client.invoke_model_with_response_stream(modelId=model, body=json.dumps(body))["body"]
    events = (json.loads(event["chunk"]["bytes"]) for event in stream)
    print("".join(event.get("delta", {}).get("text", "") for event in events))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("api", choices=("converse", "invoke"))
    for option in ("--url", "--model", "--prompt"):
        parser.add_argument(option, required=True)
    args = parser.parse_args()
    print(f"pid={os.getpid()}", flush=True)
    bedrock = boto3.client(
        "bedrock-runtime", endpoint_url=args.url, config=Config(retries={"max_attempts": 0})
    )
    (converse if args.api == "converse" else invoke)(bedrock, args.model, args.prompt)
