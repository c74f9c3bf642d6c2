"""Say what this machine can run, and how to mend the rest. It builds and downloads nothing.

It starts a provider, calls it over HTTPS, and makes that call again under the built-in tracer. Exits 1 when
the provider or the built-in tracer cannot work here.
"""

import argparse
import os
import textwrap
from pathlib import Path

from tracerig.errors import TracerigError
from tracerig.paths import cache_dir
from tracerig.process import Network
from tracerig.suite import all_cases
from tracerig.suite.builds import recipes_of
from tracerig.suite.rehearsal import rehearse
from tracerig.toolchains import Status, status

_PLAIN_CALL = "provider", "it started, and answered a call over HTTPS"
_TRACED_CALL = "probes", "the built-in tracer read that call through a probe in Python's TLS library"


def configure(parser: argparse.ArgumentParser) -> None:
    pass


def run(args: argparse.Namespace) -> int:
    can_trace = _engine()
    with Network() as network:
        if network.isolated:
            _say("ok", "network namespace", "each case gets its own, with loopback only")
        else:
            fallback = "Until then, proxy variables point outside traffic at a closed port."
            _say("warning", "network namespace", f"{network.reason}\n{fallback}")
        can_serve = _rehearsed(network, traced=False)
        can_trace = can_trace and can_serve and _rehearsed(network, traced=True)
    _cache()
    print()
    _cases(can_serve)
    return 0 if can_trace else 1


def _engine() -> bool:
    subject = "capture engine"
    try:
        from tracerig.recorder.capture import check_support  # it raises where there is no engine

        _say("ok", subject, "it is built, and loads")
        subject = "ptrace and seccomp"
        check_support()
    except TracerigError as error:
        _say("missing", subject, str(error))
        return False
    _say("ok", subject, "the built-in tracer can run")
    return True


def _rehearsed(network: Network, *, traced: bool) -> bool:
    subject, shown = _TRACED_CALL if traced else _PLAIN_CALL
    try:
        rehearse(network, traced=traced)
    except TracerigError as error:
        _say("missing", subject, str(error))
        return False
    _say("ok", subject, shown)
    return True


def _cache() -> None:
    cache = cache_dir()
    nearest = next(folder for folder in (cache, *cache.parents) if os.path.exists(folder))
    if nearest.is_dir() and os.access(nearest, os.W_OK):
        _say("ok", "cache", str(cache))
    else:
        _say("missing", "cache", f"{cache} cannot be written.\nSet TRACERIG_CACHE to a folder that can.")


def _cases(can_serve: bool) -> None:
    known: dict[tuple[Path, str], Status] = {}
    for case in all_cases():
        needs = {}
        for recipe in recipes_of(case):
            if (key := (recipe.folder, recipe.name)) not in known:
                known[key] = status(recipe)
            needs[recipe.name] = known[key]
        missing = [f"{need.detail}\n{need.next_step}" for need in needs.values() if need.state == "missing"]
        if not can_serve:
            missing.append("the provider does not work.")
        if missing:
            _say("missing", case.name, "\n".join(dict.fromkeys(missing)))
        elif pending := [name for name, need in needs.items() if need.state != "ready"]:
            _say("ok", case.name, f"its first run sets up {', '.join(pending)}")
        else:
            _say("ok", case.name, "ready")


def _say(state: str, subject: str, detail: str) -> None:
    first, _, rest = detail.partition("\n")
    print(f"{state:<8} {subject:<22} {first}", flush=True)
    if rest:
        print(textwrap.indent(rest, " " * 32))
