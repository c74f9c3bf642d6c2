#!/usr/bin/env python3
"""A stand-in ACP agent for forcing faults. It shares no code with the SDK, so what it logs is the wire.

ACP_AGENT is a JSON object with the fields of `Script`. Each message that arrives is appended to `log`,
after a first line that describes the process.
"""

import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]
SESSION = "stand-in-session"


@dataclass
class Script:
    log: str = os.devnull
    # By method: the result, in place of the usual one.
    results: Json = field(default_factory=dict)
    # By method: what to do before answering. Each step is a name from `Agent`, or a list with its arguments.
    steps: dict[str, list[Any]] = field(default_factory=dict)


def _select(name: str, category: str, *values: str) -> Json:
    choices = [{"value": value, "name": value} for value in values]
    head = {"id": name, "name": name, "category": category}
    return head | {"type": "select", "currentValue": values[0], "options": choices}


OPTIONS = [
    _select("engine", "model", "small", "large"),
    _select("effort", "thought_level", "low", "high"),
    _select("mode", "mode", "default", "acceptEdits", "bypassPermissions", "dontAsk", "plan"),
]
RESULTS: Json = {
    "initialize": {"protocolVersion": 2, "agentInfo": {"name": "stand-in", "version": "1"}},
    "session/new": {"sessionId": SESSION, "configOptions": OPTIONS},
    "session/set_config_option": {"configOptions": OPTIONS},
    "session/prompt": {"stopReason": "end_turn"},
}


class Refusal(Exception):
    """Becomes a JSON-RPC error."""


class Agent:
    def __init__(self, script: Script) -> None:
        self._script = script
        self._prompt: list[Json] = []

    def serve(self) -> None:
        self._log({"process": _describe_process()})
        while message := self._receive():
            if "method" in message and "id" in message:
                self._answer(message)
        self._play("end-of-input")

    def say(self, text: str, times: int = 1, session: str = SESSION) -> None:
        """`$KEY` in the text is the private key."""
        content = {"type": "text", "text": _with_key(text) * times}
        self.update({"sessionUpdate": "agent_message_chunk", "content": content}, session)

    def update(self, update: Json, session: str = SESSION) -> None:
        _send({"method": "session/update", "params": {"sessionId": session, "update": update}})

    def write(self, descriptor: int, text: str, times: int = 1) -> None:
        with open(descriptor, "w", closefd=False) as stream:
            stream.write(_with_key(text) * times)

    def pause(self, seconds: float) -> None:
        time.sleep(seconds)

    def request(self, method: str, params: Json) -> None:
        _send({"id": "question", "method": method, "params": {"sessionId": SESSION, **params}})
        self._await(lambda message: message.get("id") == "question")

    def ask_permission(self, tool_call: Json, *kinds: str) -> None:
        options = [{"optionId": f"the-{kind}", "name": kind, "kind": kind} for kind in kinds]
        self.request("session/request_permission", {"toolCall": tool_call, "options": options})

    def await_cancel(self) -> None:
        self._await(lambda message: message.get("method") == "session/cancel")

    def hang(self) -> None:
        """Goes on logging, answers nothing, and yields only to SIGKILL."""
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        while self._receive():
            pass
        time.sleep(600)

    def start_sleepers(self) -> None:
        """Both hold this process's pipes, and one leaves its session."""
        pids = [subprocess.Popen(["sleep", "600"], start_new_session=leaves).pid for leaves in (False, True)]
        self._log({"sleepers": pids})

    def refuse(self, text: str) -> None:
        raise Refusal(_with_key(text))

    def exit(self, code: int) -> None:
        sys.exit(code)

    def call_model(self, more: str = "") -> None:
        """One real call with the prompt. Like some real agents, it says nothing when that is refused."""
        import http.client

        content = [*self._prompt, *([{"type": "text", "text": _with_key(more)}] if more else [])]
        body = {"model": "stand-in", "max_tokens": 99, "messages": [{"role": "user", "content": content}]}
        scheme, _, address = os.environ["ANTHROPIC_BASE_URL"].partition("://")
        os.environ["SSL_CERT_FILE"] = os.environ.get("NODE_EXTRA_CA_CERTS", "")
        connection = (http.client.HTTPSConnection if scheme == "https" else http.client.HTTPConnection)(
            address
        )
        headers = {"x-api-key": os.environ["ANTHROPIC_API_KEY"], "content-type": "application/json"}
        connection.request("POST", "/v1/messages", json.dumps(body), headers)
        for block in json.load(connection.getresponse()).get("content", ()):
            self.say(block["text"])
        connection.close()

    def _answer(self, request: Json) -> None:
        method = request["method"]
        self._prompt = request["params"].get("prompt", [])
        try:
            self._play(method)
        except Refusal as refusal:
            _send({"id": request["id"], "error": {"code": -32000, "message": str(refusal)}})
        else:
            for option in OPTIONS:
                if option["id"] == request["params"].get("configId"):
                    option["currentValue"] = request["params"]["value"]
            _send({"id": request["id"], "result": (RESULTS | self._script.results)[method]})

    def _play(self, moment: str) -> None:
        usual = [["say", "Done."]] if moment == "session/prompt" else []
        for step in self._script.steps.get(moment, usual):
            name, *arguments = [step] if isinstance(step, str) else step
            getattr(self, name)(*arguments)

    def _await(self, is_wanted: Any) -> None:
        while (message := self._receive()) and not is_wanted(message):
            pass

    def _receive(self) -> Json:
        message: Json = json.loads(sys.stdin.buffer.readline() or "{}")
        if message:
            self._log(message)
        return message

    def _log(self, record: Json) -> None:
        with open(self._script.log, "a") as log:
            log.write(json.dumps(record) + "\n")


def _send(message: Json) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def _with_key(text: str) -> str:
    return text.replace("$KEY", os.environ.get("BUZZ_PRIVATE_KEY", ""))


def _describe_process() -> Json:
    described: Json = {"pid": os.getpid(), "argv": sys.argv[1:], "cwd": os.getcwd(), "env": dict(os.environ)}
    for index in range(int(os.environ.get("GIT_CONFIG_COUNT", 0))):
        if os.environ[f"GIT_CONFIG_KEY_{index}"] == "nostr.keyfile":
            path = os.environ[f"GIT_CONFIG_VALUE_{index}"]
            with open(path) as file:
                described["key_file"] = {"path": path, "mode": os.stat(path).st_mode, "text": file.read()}
    return described


if __name__ == "__main__":
    if sys.argv[1:] == ["--version"]:
        print("1.0.0")
    else:
        Agent(Script(**json.loads(os.environ.get("ACP_AGENT", "{}")))).serve()
