import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

PATIENCE = 120
COMMAND = [sys.executable, "-m", "tracerig", "swarm"]


def command(*arguments, stdin=""):
    argv = [*COMMAND, *map(str, arguments)]
    return subprocess.run(argv, input=stdin, capture_output=True, text=True, timeout=PATIENCE)


def next_event(swarm, id, kind, count=1):
    """Waits for the `count`th event of a kind in the log."""
    for event in swarm.events(id, follow=True, timeout=PATIENCE):
        if event.type == kind and not (count := count - 1):
            return event
    raise AssertionError(f"no {kind} in {list(swarm.events(id))}")


def texts(swarm, id, kind="assistant_message"):
    return [event.text for event in swarm.events(id) if event.type == kind]


def ask(swarm, id, text):
    return swarm.reply(id, swarm.send(id, text, ready_timeout=PATIENCE), timeout=PATIENCE)


def finish(swarm, id):
    return swarm.wait(id, timeout=PATIENCE)


def folder_of(swarm, id):
    return swarm.root / "agents" / id


def edit_state(swarm, id, change):
    file = folder_of(swarm, id) / "state.json"
    state = json.loads(file.read_text())
    change(state)
    file.write_text(json.dumps(state))


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def processes_of(swarm):
    """Our own user's living processes that inherited this swarm's root from the test."""
    tag, found = os.fsencode(f"TRACERIG_SWARM_ROOT={swarm.root}\0"), []
    for process in psutil.process_iter():
        with contextlib.suppress(OSError):
            if tag in Path(f"/proc/{process.pid}/environ").read_bytes():
                found.append(process)
    return found


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
