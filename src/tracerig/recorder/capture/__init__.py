"""Runs a command under ptrace and seccomp, and reports its processes and its plaintext."""

from tracerig.recorder.capture.session import Capture, Files, relaying_to
from tracerig.recorder.capture.support import LaunchError, check_support
from tracerig.recorder.capture.watch import Hit, Watcher

__all__ = ["Capture", "Files", "Hit", "LaunchError", "Watcher", "check_support", "relaying_to"]
