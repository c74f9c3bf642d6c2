"""Say what this machine can run, and how to mend the rest. It builds and downloads nothing.

Exits 1 when the built-in tracer cannot work here.
"""

import argparse
import os
import textwrap

from tracerig.errors import MissingPrerequisite
from tracerig.paths import cache_dir
from tracerig.process import Network
from tracerig.recorder.capture import check_support
from tracerig.suite import all_cases
from tracerig.suite.builds import recipes_of
from tracerig.toolchains import status


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> int:
    can_trace = True
    try:
        check_support()
        _say("ok", "ptrace and seccomp", "the built-in tracer can run")
    except MissingPrerequisite as error:
        can_trace = False
        _say("missing", "ptrace and seccomp", str(error))
    with Network() as network:
        if network.isolated:
            _say("ok", "network namespace", "each case gets its own, with loopback only")
        else:
            fallback = "Until then, proxy variables point outside traffic at a closed port."
            _say("warning", "network namespace", f"{network.reason}\n{fallback}")
    cache = cache_dir()
    nearest = next(folder for folder in (cache, *cache.parents) if os.path.exists(folder))
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        _say("ok", "cache", str(cache))
    else:
        _say("missing", "cache", f"{cache} cannot be written.\nSet TRACERIG_CACHE to a folder that can.")
    print()
    for case in all_cases():
        needs = {recipe.name: status(recipe) for recipe in recipes_of(case)}
        if missing := [
            f"{need.detail}\n{need.next_step}" for need in needs.values() if need.state == "missing"
        ]:
            _say("missing", case.name, "\n".join(dict.fromkeys(missing)))
        elif pending := [name for name, need in needs.items() if need.state != "ready"]:
            _say("ok", case.name, f"its first run sets up {', '.join(pending)}")
        else:
            _say("ok", case.name, "ready")
    return 0 if can_trace else 1


def _say(state: str, subject: str, detail: str) -> None:
    first, _, rest = detail.partition("\n")
    print(f"{state:<8} {subject:<22} {first}")
    if rest:
        print(textwrap.indent(rest, " " * 32))
