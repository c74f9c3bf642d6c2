import subprocess


def script(path, body):
    """A stand-in for a program."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def output(*argv):
    return subprocess.run(argv, capture_output=True, text=True, check=True).stdout.strip()
