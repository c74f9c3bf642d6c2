"""Why a command cannot be started under the engine, in words that say what to do."""

import contextlib
import errno
import os
from pathlib import Path
from typing import Any

from tracerig.errors import MissingPrerequisite, TracerigError
from tracerig.recorder.capture._native import lib

_LONGEST_FIRST_LINE = 256
_CONTAINER = (
    "In Docker or Podman, start the container with `--cap-add SYS_PTRACE`, "
    "or with `--security-opt seccomp=unconfined` if its seccomp profile still forbids it."
)


class LaunchError(TracerigError):
    """The command was not found (127) or cannot be executed (126)."""

    def __init__(self, cause: str, next_step: str, returncode: int) -> None:
        super().__init__(cause, next_step)
        self.returncode = returncode


def check_support() -> None:
    """Trace a child that does nothing. Raises MissingPrerequisite if this machine forbids that."""
    outcome = lib.engine_check()
    if outcome.stage != lib.LAUNCH_OK:
        raise launch_failure(outcome, "a test process")


def launch_failure(outcome: Any, command: str, search_path: str | None = None) -> TracerigError:
    import shutil  # not on the start-up path of every command

    reason = os.strerror(outcome.error)
    if outcome.stage == lib.LAUNCH_EXEC and outcome.error == errno.ENOENT:
        if program := shutil.which(command, path=search_path):
            with contextlib.suppress(OSError), open(program, "rb") as file:
                if file.readline(_LONGEST_FIRST_LINE).endswith(b"\r\n"):
                    cause = f"{command}: its #! line ends in CRLF, so its interpreter was not found."
                    return LaunchError(cause, "Save it with Unix line endings.", 127)
            return LaunchError(
                f"{command}: its interpreter was not found.", "Check its #! line or its loader.", 127
            )
        return LaunchError(f"{command}: command not found.", "Check its spelling and PATH.", 127)
    if outcome.stage == lib.LAUNCH_EXEC:
        return LaunchError(
            f"{command}: cannot be executed: {reason}.", "Check that it is a program you may run.", 126
        )
    if outcome.stage == lib.LAUNCH_PTRACE and outcome.error == errno.EIO:
        return MissingPrerequisite("this kernel's ptrace is too old.", "Use Linux 5.3 or newer.")
    if outcome.stage == lib.LAUNCH_PTRACE:
        return MissingPrerequisite(f"ptrace is not allowed here: {reason}.", _ptrace_advice())
    if outcome.stage == lib.LAUNCH_SECCOMP:
        return MissingPrerequisite(
            f"a seccomp filter cannot be installed here: {reason}.",
            f"The kernel needs CONFIG_SECCOMP_FILTER. {_CONTAINER}",
        )
    return TracerigError(f"{command} could not be started: {reason}.", "Check the limits in `ulimit -a`.")


def _ptrace_advice() -> str:
    """What stands in the way, as far as /proc shows; else everything that might."""
    status = dict(line.split(":\t", 1) for line in _read("/proc/self/status").splitlines() if ":\t" in line)
    if (tracer := status.get("TracerPid", "0")) != "0":
        return (
            f"tracerig is already being traced, by process {tracer}, and a process can have only one tracer. "
            "Run it outside the debugger, strace or the other tracerig."
        )
    scope = _read("/proc/sys/kernel/yama/ptrace_scope")
    if scope == "3":
        return "Yama forbids all ptrace (kernel.yama.ptrace_scope is 3). Boot with it set to 1."
    if scope == "2":
        return "Yama keeps ptrace for administrators. Run `sudo sysctl kernel.yama.ptrace_scope=1`."
    profile = _read("/proc/self/attr/apparmor/current")
    if profile.endswith("(enforce)"):
        apparmor = f"The AppArmor profile {profile} confines this process: it needs the rule `ptrace,`."
    else:
        apparmor = "An AppArmor or SELinux policy can also forbid it."
    filtered = "This process runs under a seccomp filter, as in a container. " * (
        status.get("Seccomp") == "2"
    )
    return f"{filtered}{_CONTAINER}\n{apparmor} Yama allows it when kernel.yama.ptrace_scope is 0 or 1."


def _read(path: str) -> str:
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""
