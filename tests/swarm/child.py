"""A stand-in child for forcing faults: it runs its first argument as Python, with these names."""

import json
import os
import signal
import socket
import subprocess
import sys
import time


def write(data, fd=1):
    with open(fd, "wb", closefd=False) as stream:
        stream.write(data)


def emit(kind, **data):
    write(json.dumps({"type": kind, **data}, ensure_ascii=False).encode() + b"\n")


def say(text):
    emit("assistant_message", content=[{"type": "text", "text": text}])


def listen():
    server = socket.socket(socket.AF_UNIX)
    server.bind(sys.argv[3])
    server.listen()
    emit("agent_ready")
    return server


def lines():
    server = listen()
    while True:
        with server.accept()[0] as connection, connection.makefile("rb") as stream:
            yield from stream


def stubborn():
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def sleepers():
    """Both keep our pipes open, and one leaves the session."""
    emit("sleepers", pids=[subprocess.Popen(["sleep", "600"], start_new_session=new).pid for new in (0, 1)])


def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.02)


def stay():
    time.sleep(600)


exec(sys.argv[1])
