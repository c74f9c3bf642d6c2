"""`files`: each change in the working folder and each known read is reported, and nothing is invented."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tracerig.checks.actions import name
from tracerig.checks.doers import effects_of, tool_pids
from tracerig.checks.failure import Failure, Findings, NotJudged, count
from tracerig.checks.processes.family import Family
from tracerig.checks.processes.traffic import listed
from tracerig.checks.trial import Trial
from tracerig.checks.truth import owners
from tracerig.model.effects import Effects
from tracerig.model.evidence import Action

# What a claim says of one path. A rename removes one and puts another in place. `changed` is any of the rest.
_SHOWS = {
    "created": ("created", "arrived", "changed"),
    "modified": ("modified", "arrived", "created", "changed"),
    "deleted": ("deleted", "changed"),
    "read": ("read",),
}


class Claim(NamedTuple):
    action: Action
    says: str


def check(trial: Trial, findings: Findings) -> str:
    effects = effects_of(trial)
    reads = [path for path, change in trial.expect.tool_files.items() if change == "read"]
    truth: list[tuple[str, str]] = [*effects.changes().items(), *((path, "read") for path in reads)]
    claims = claims_in(trial, effects.work)
    for path, change in truth:
        if not (shown := [each for each in claims.get(path, ()) if each.says in _SHOWS[change]]):
            findings.add(Failure(f"{path} was {change}, and no action says so", field="file"))
        elif all(each.says == "changed" for each in shown):
            findings.miss("kind of change")
    # Where the known read left no mark, the file system keeps no times of access.
    marks = any(effects.after[path].accessed for path in reads if path in effects.after)
    for path, said in claims.items():
        findings.add(*_invented(effects, path, said, marks))
    _check_pids(trial, claims, findings)
    if not truth:
        raise NotJudged(
            "the run changed nothing in its working folder, and is not known to have read anything"
        )
    return f"{count(len(truth) - len(reads), 'change')} and {count(len(reads), 'read')}, and nothing invented"


def claims_in(trial: Trial, work: str) -> dict[str, list[Claim]]:
    """By their paths in the working folder. Failed attempts claim nothing."""
    claims = defaultdict(list)
    for action in trial.evidence.actions:
        if not (file := action.file) or action.status == "error":
            continue
        says = file.change or ("read" if action.kind == "file.read" else "changed")
        named = (
            [(file.path, "arrived"), (file.source, "deleted")] if says == "renamed" else [(file.path, says)]
        )
        for path, each in named:
            if path and (whole := os.path.normpath(path)).startswith(f"{work}/"):
                claims[whole.removeprefix(f"{work}/")].append(Claim(action, each))
    return claims


def _invented(effects: Effects, path: str, claims: list[Claim], marks: bool) -> Iterator[Failure]:
    before, after, said = effects.before.get(path), effects.after.get(path), {each.says for each in claims}
    came, went = bool(said & {"created", "arrived", "changed"}), bool(said & {"deleted", "changed"})
    same = (
        before
        and after
        and (before.sha256, before.modified_ns, before.inode)
        == ((after.sha256, after.modified_ns, after.inode))
    )
    for action, says in claims:
        if not (before or after):
            # A temporary file leaves no sign, but it must both come and go.
            fault = "" if came and went else "it was there neither before nor after the run"
        elif says == "read":
            unread = same and marks and after and after.sha256 and after.size and not after.accessed
            fault = "its time of access did not move" if unread else ""
        elif same:
            fault = "it is as it was"
        elif says == "deleted" and after and not came:
            fault = "it is still there"
        else:
            fault = "it was there before" if says == "created" and before and not went else ""
        if fault:
            yield Failure(
                f"{name(action)} has {path} as {says.replace('arrived', 'renamed')}, but {fault}",
                field="file",
            )


def _check_pids(trial: Trial, claims: dict[str, list[Claim]], findings: Findings) -> None:
    family, expect = Family(trial), trial.expect
    callers = set() if expect.relayed else owners(trial.truth.connections)
    known = dict.fromkeys(expect.tool_files, tool_pids(trial)) | dict.fromkeys(expect.caller_files, callers)
    for path, said in claims.items():
        pids = known.get(path)
        wanted_read = expect.tool_files.get(path) == "read"
        # Any program may read a file, so one read on the right process is enough.
        if pids and wanted_read and not any(each.action.pid in pids for each in said):
            findings.add(Failure(f"{path} was read by {listed(pids)}, and no action says so", field="pid"))
        for action, says in said:
            if action.pid is None or family.is_stranger(action.pid):
                findings.add(Failure(f"{name(action)} for {path} is on no process of the run", field="pid"))
            elif pids and says != "read" and action.pid not in pids:
                said_of = f"{path} was changed by {listed(pids)}, but {name(action)} is on pid {action.pid}"
                findings.add(Failure(said_of, field="pid"))
