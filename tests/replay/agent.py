"""A small agent: `agent.py PROMPT...` holds a conversation for each prompt, all at once, with a shell tool.

It prints the hash of each reply's bytes, so that two runs can be told to have had the same.
"""

import hashlib
import http.client
import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from concurrent.futures import ThreadPoolExecutor

TOOLS = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("shell", "task")]


def post(body):
    url = os.environ.get("AGENT_URL") or os.environ["OPENAI_BASE_URL"]
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    try:
        with urllib.request.urlopen(
            urllib.request.Request(f"{url}/chat/completions", body, headers)
        ) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()
    except http.client.IncompleteRead as error:
        return "cut", error.partial


def ask(messages, log):
    body = {
        "model": "gpt-4.1",
        "stream": True,
        "messages": messages,
        "tools": TOOLS,
        "user": str(uuid.uuid4()),
    }
    for _ in range(3):
        status, data = post(json.dumps(body).encode())
        log.append(f"{status} {hashlib.sha256(data).hexdigest()}")
        if status == 400:
            sys.exit(data.decode())
        if status == 200 and b'"error"' not in data:
            break
    text, calls = "", {}
    events = (json.loads(line[5:]) for line in data.split(b"\n") if line.startswith(b"data: {"))
    for delta in (choice["delta"] for event in events for choice in event["choices"]):
        text += delta.get("content") or ""
        for part in delta.get("tool_calls") or ():
            call = calls.setdefault(
                part["index"], {"id": part.get("id"), "function": {"name": "", "arguments": ""}}
            )
            for key in call["function"]:
                call["function"][key] += part["function"].get(key) or ""
    return text, [call | {"type": "function"} for call in calls.values()]


def use(call, log):
    arguments = json.loads(call["function"]["arguments"])
    if call["function"]["name"] == "task":
        result = converse(arguments["prompt"], log, tools=False)
    else:
        result = subprocess.run(["sh", "-c", arguments["command"]], capture_output=True, text=True).stdout
    return {"role": "tool", "tool_call_id": call["id"], "content": result}


def converse(prompt, log, tools=True):
    about = f"It is {time.strftime('%Y-%m-%d %H:%M:%S')}. You are in {os.getcwd()}. Session {uuid.uuid4()}."
    messages = [{"role": "system", "content": about}, {"role": "user", "content": prompt}]
    while True:
        text, calls = ask(messages, log)
        if not (calls and tools):
            return text
        with ThreadPoolExecutor() as pool:
            results = list(pool.map(lambda call: use(call, log), calls))
        messages += [{"role": "assistant", "content": text, "tool_calls": calls}, *results]


def main(prompt):
    log = []
    return "\n".join([converse(prompt, log), *log])


if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        print(*sorted(pool.map(main, sys.argv[1:])), sep="\n")
