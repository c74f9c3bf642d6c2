"""Running the shipped `tracerig run` against the stand-in agent."""

import json
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from tracerig.paths import shipped
from tracerig.process import clean_environment

TRACERIG = Path(sys.executable).with_name("tracerig")
AGENT = shipped() / "workloads" / "acp" / "agent.py"
# NIP-19's example: a secret in both spellings, and its public key.
KEY = "67dea2ed018072d675f5415ecfaed7d2597555e202d85b3d65ea4e58d2d92ffa"
NSEC = "nsec1vl029mgpspedva04g90vltkh6fvh240zqtv9k0t9af8935ke9laqsnlfe5"
PUBKEY = "7e7e9c42a91bfef19fa929e5fda1b72e0ebc1a4c1141673e2794234d86addf4e"
PROMPT = "Count the bees: 蜂 🐝"
TASK = {"version": 1, "taskId": "t-1", "prompt": PROMPT, "maxDurationMs": 120_000}
COMPLETED = {"version": 1, "taskId": "t-1", "status": "completed", "stopReason": "end_turn"}
PATIENCE = 120


def turn(*steps):
    return {"session/prompt": list(steps)}


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


@dataclass
class Finished:
    code: int
    record: dict
    stderr: str

    @property
    def verdict(self):
        return self.code, self.record["status"], self.record.get("error") or self.record["stopReason"]


class Run:
    """Started when made. `task` is fields to change, the file's bytes, or None when `flags` name the task."""

    def __init__(self, folder, *flags, task=(), key=False, env=(), steps=(), results=(), **streams):
        self.folder, self._log = folder, folder / "wire.jsonl"
        script = {"log": str(self._log), "steps": dict(steps), "results": dict(results)}
        environment = clean_environment(folder / "home") | {"ACP_AGENT": json.dumps(script)} | dict(env)
        argv = [TRACERIG, "run", *flags]
        if not any("AGENT_COMMAND" in name for name in environment) and "--agent-command" not in flags:
            argv += ["--agent-command", sys.executable, f"--agent-args=-S,{AGENT}"]
        if key:
            argv += ["--private-key", KEY]
        if task is not None:
            if not isinstance(task, bytes):
                fields = TASK | ({"agentPubkey": PUBKEY} if key else {}) | dict(task)
                task = json.dumps(fields, ensure_ascii=False).encode()
            (folder / "task.json").write_bytes(task)
            argv += ["--task", "task.json"]
        # Standard input is an open, silent pipe unless a test writes to it.
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        self.process = subprocess.Popen(argv, env=environment, cwd=folder, **streams)

    def finish(self):
        """Also asserts what holds for every run: one line, no key, and nothing left behind."""
        stdin, self.process.stdin = self.process.stdin, None
        stdout, stderr = self.process.communicate(timeout=PATIENCE)
        if stdin:
            stdin.close()
        stderr = (stderr or b"").decode()
        assert stdout.count(b"\n") == 1, stderr
        record = json.loads(stdout)
        assert record.keys() - {"stopReason", "error"} == {"version", "taskId", "status"}
        assert (len(record), record["version"]) == (4, 1)
        assert "Traceback" not in stderr
        for spelling in (KEY, NSEC):
            assert spelling not in (stdout.decode() + stderr).lower()
        assert self.survivors() == []
        assert list((self.folder / "home" / "tmp").iterdir()) == []
        return Finished(self.process.returncode, record, stderr)

    def wire(self):
        whole_lines = self._log.read_text().split("\n")[:-1] if self._log.exists() else []
        return [json.loads(line) for line in whole_lines]

    def sent(self, method):
        return [message["params"] for message in self.wire() if message.get("method") == method]

    def methods(self):
        return [message["method"] for message in self.wire() if "method" in message]

    def logged(self, name):
        return [record[name] for record in self.wire() if name in record]

    def agent(self):
        (process,) = self.logged("process")
        return process

    def survivors(self):
        pids = [each["pid"] for each in self.logged("process")]
        return [pid for group in (pids, *self.logged("sleepers")) for pid in group if psutil.pid_exists(pid)]
