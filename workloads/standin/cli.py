#!/usr/bin/env python3
"""A stand-in for a vendor's CLI, for forcing faults. It is no agent, and proves nothing about a real one.

It takes Claude Code's arguments and prints its events, or Codex's when the first argument is `exec`.
It makes one real call for each turn, and keeps its sessions in HOME. `--fault NAME` may be repeated.
"""

import argparse
import fcntl
import json
import os
import re
import signal
import socket
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from pathlib import Path

FAULTS = {
    "exit-code": "exits 3 after a good turn",
    "first-line": "sends only the prompt's first line",
    "strip-quotes": "loses the prompt's quotes, as a shell would",
    "ascii": "sends the prompt as ASCII",
    "no-call": "takes its answer from the prompt, and calls no provider",
    "no-marker": "echoes the prompt as a user's message, and answers something else",
    "no-turn": "reports no completed turn",
    "no-end": "prints no terminal event",
    "no-session-id": "reports an empty session id",
    "retried-500": "reports a failed call before a good one",
    "retried-429": "reports a rate limit before a good call",
    "hide-errors": "exits 1 without a word when its call fails",
    "tool-error": "reports a tool that failed",
    "noise": "prints a line that is not JSON",
    "no-turn-start": "leaves out the event that starts a turn",
    "wrong-cwd": "leaves its working directory",
    "hang": "goes silent before its result",
    "linger": "stays after its result",
    "early-end": "reports success before its call",
    "forget": "resumes without the history",
    "recall": "resumes without the history, but repeats its own last answer",
    "new-session": "resumes into a new session",
    "fixed-id": "gives every session the same id",
    "one-at-a-time": "waits for any other instance to end",
    "leak-output": "prints the other sessions' prompts on stderr",
    "leak-request": "sends the other sessions' prompts to the provider",
    # The rest do no harm.
    "warning": "labels a warning as an error",
    "separators": "adds U+0085 and U+2028 to its answer, unescaped",
    "large": "adds 5 MB to its answer",
    "sleepers": "starts two sleepers, one in a session of its own, and names them on stderr",
    "first-run": "sets a new HOME up slowly, and dies if another instance is doing so",
    "stubborn": "ignores SIGTERM",
}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--version", action="version", version="0.0.1 (stand-in)")
    parser.add_argument("--fault", action="append", choices=FAULTS, default=[])
    parser.add_argument("--complain", metavar="TEXT", help="print this on stderr, and exit 1")
    parser.add_argument("--daemon", metavar="SOCKET", help="have this server start a process in the cwd")
    for flag in ("--print", "--verbose", "--json", "--skip-git-repo-check"):
        parser.add_argument(flag, action="store_true")
    for option in ("--output-format", "--model", "--resume", "--cd"):
        parser.add_argument(option)
    *options, prompt = sys.argv[1:]
    codex, resume = options[:1] == ["exec"], None
    if codex and "resume" in options:
        *options, resume = options
        if options[options.index("resume") :] != ["resume", "--"]:
            parser.error("unexpected argument after `resume`")
        options = [*options[:-2], "--"]
    args = parser.parse_args(options[codex:-1] if options[-1:] == ["--"] else sys.argv[1:])
    args.codex, args.prompt, args.resume = codex, prompt, resume or args.resume
    return args


def emit(kind: str, **fields: object) -> None:
    print(json.dumps({"type": kind, **fields}, ensure_ascii=False), flush=True)


class Claude:
    def __init__(self, faults: list[str]) -> None:
        self.faults = faults

    def endpoint(self) -> tuple[str, str, str | None]:
        env = os.environ
        return f"{env['ANTHROPIC_BASE_URL']}/v1", env["ANTHROPIC_API_KEY"], env.get("NODE_EXTRA_CA_CERTS")

    def start(self, session: str) -> None:
        emit("system", subtype="init", session_id=session, cwd=os.getcwd())
        for status in (429, 500):
            if f"retried-{status}" in self.faults:
                emit("system", subtype="api_retry", error_status=status, error="failed")
        if "tool-error" in self.faults:
            emit("user", message={"content": [{"type": "tool_result", "tool_use_id": "1", "is_error": True}]})

    def say(self, text: str, role: str = "assistant") -> None:
        emit(role, message={"content": [{"type": "text", "text": text}]})

    def end(self) -> None:
        emit("result", subtype="success", is_error=False, num_turns=int("no-turn" not in self.faults))

    def fail(self, status: int, text: str) -> None:
        emit("result", subtype="success", is_error=True, api_error_status=status, result=text)


class Codex(Claude):
    def endpoint(self) -> tuple[str, str, str | None]:
        (url,) = re.findall(r'base_url = "(.*)"', Path.home().joinpath(".codex/config.toml").read_text())
        return url, os.environ["TRACERIG_API_KEY"], os.environ["SSL_CERT_FILE"]

    def start(self, session: str) -> None:
        emit("thread.started", thread_id=session)
        if "warning" in self.faults:
            emit("error", message="Model metadata not found")
        if "no-turn-start" not in self.faults:
            emit("turn.started")

    def say(self, text: str, role: str = "agent") -> None:
        emit("item.completed", item={"type": f"{role}_message", "text": text})

    def end(self) -> None:
        emit("turn.completed")

    def fail(self, status: int, text: str) -> None:
        emit("turn.failed", error={"message": f"unexpected status {status}: {text}"})


def ask(vendor: Claude, texts: list[str]) -> str:
    url, key, ca_file = vendor.endpoint()
    messages = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    body = json.dumps({"model": "stand-in", "max_tokens": 100, "messages": messages}).encode()
    request = urllib.request.Request(f"{url}/messages", body, {"x-api-key": key})
    try:
        with urllib.request.urlopen(request, context=ssl.create_default_context(cafile=ca_file)) as reply:
            return str(json.load(reply)["content"][0]["text"])
    except urllib.error.HTTPError as error:
        if "hide-errors" not in vendor.faults:
            vendor.fail(error.code, error.read().decode())
        sys.exit(1)


def misbehave_at_start(args: argparse.Namespace) -> None:
    if args.complain:
        sys.exit(args.complain)
    if "stubborn" in args.fault:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if "sleepers" in args.fault:
        for apart in (False, True):
            sleeper = subprocess.Popen(["sleep", "600"], start_new_session=apart)
            print(f"sleeper={sleeper.pid}", file=sys.stderr, flush=True)
    if "one-at-a-time" in args.fault:
        fcntl.flock(os.open(Path.home(), os.O_RDONLY), fcntl.LOCK_EX)
    if "first-run" in args.fault and not (Path.home() / "set-up/done").exists():
        (Path.home() / "set-up").mkdir()
        time.sleep(0.5)
        (Path.home() / "set-up/done").touch()
    if args.daemon:
        with socket.socket(socket.AF_UNIX) as daemon:
            daemon.connect(args.daemon)
            daemon.sendall(os.getcwdb())
            daemon.recv(1)
    os.chdir("/" if "wrong-cwd" in args.fault else args.cd or ".")


def mangled(prompt: str, faults: list[str]) -> str:
    if "first-line" in faults:
        return prompt.partition("\n")[0]
    if "ascii" in faults:
        return prompt.encode("ascii", "replace").decode()
    return prompt.replace('"', "") if "strip-quotes" in faults else prompt


def answer(vendor: Claude, args: argparse.Namespace, history: list[str], mine: Path) -> str:
    faults, prompt = args.fault, mangled(args.prompt, args.fault)
    sent = [*([] if {"forget", "recall"} & set(faults) else history), prompt]
    text = prompt if "no-call" in faults else ask(vendor, sent)
    others = "".join(file.read_text() for file in mine.parent.glob("*.prompt") if file != mine)
    if "leak-output" in faults:
        print(others, file=sys.stderr)
    if "leak-request" in faults:
        ask(vendor, [others + prompt])
    if "no-marker" in faults:
        vendor.say(prompt, "user")
        return "No."
    text += "\x85\u2028" * ("separators" in faults) + "x" * 5_000_000 * ("large" in faults)
    return history[-1] if "recall" in faults and history else text


def main() -> int:
    args = parse()
    faults = args.fault
    vendor = (Codex if args.codex else Claude)(faults)
    sys.stdin.read()  # as Codex and opencode do
    misbehave_at_start(args)
    store = Path.home() / ".stand-in"
    store.mkdir(exist_ok=True)
    # Like Codex, it starts a new session when it does not know the one asked for.
    earlier = store / f"{args.resume}.json"
    history = json.loads(earlier.read_text()) if earlier.exists() else []
    session = args.resume if history and "new-session" not in faults else str(uuid.uuid4())
    mine = store / f"{session}.prompt"
    mine.write_text(args.prompt)
    vendor.start("" if "no-session-id" in faults else "fixed" if "fixed-id" in faults else session)
    print(f"cwd={os.getcwd()}", file=sys.stderr, flush=True)
    if "noise" in faults:
        print("A new release is out!", flush=True)
    if "hang" in faults:
        signal.pause()
    if "early-end" in faults:
        vendor.end()
    text = answer(vendor, args, history, mine)
    (store / f"{session}.json").write_text(json.dumps([*history, args.prompt, text]))
    vendor.say(text)
    if "no-end" not in faults:
        vendor.end()
    if "linger" in faults:
        signal.pause()
    return 3 if "exit-code" in faults else 0


if __name__ == "__main__":
    sys.exit(main())
