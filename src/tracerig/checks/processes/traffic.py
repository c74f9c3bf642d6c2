"""Whose pid each call, HTTP message and row must have: that of a process which held its socket."""

import re
from collections import defaultdict
from collections.abc import Iterable

from tracerig.checks.actions import name
from tracerig.checks.calls import NONE, group
from tracerig.checks.failure import Failure, Findings, count
from tracerig.checks.pairing import pair
from tracerig.checks.processes.family import Family
from tracerig.checks.trial import Trial
from tracerig.checks.truth import owners
from tracerig.model.evidence import Action
from tracerig.model.ledger import Connection

_PID_LINE = re.compile(rb"^pid=(\d{1,10})\b", re.M)
_MOST_LISTED = 5
NO_CALLER = "the owner of its socket is unknown or a relay, and the workload printed no `pid=N` line"


class Traffic:
    def __init__(self, trial: Trial, family: Family, findings: Findings) -> None:
        self._trial, self._family, self._findings = trial, family, findings
        printed = {int(pid) for pid in _PID_LINE.findall(trial.subject.stdout)}
        self.by_socket = not trial.expect.relayed and all(
            trial.truth.made[index].connection.owners for index in trial.truth.needed
        )
        # For each ledger call, the pids that may have made it. Empty where nothing shows that.
        self.callers = [
            (set() if trial.expect.relayed else owners([each.connection])) or printed
            for each in trial.truth.made
        ]
        # The ids of the actions that were found on a wrong pid.
        self.misplaced: set[str] = set()
        self._by_call = {
            each.connection.id: pids for each, pids in zip(trial.truth.made, self.callers, strict=True)
        }

    def tie_calls(self) -> dict[int, Action]:
        """The `llm.call` of each ledger call."""
        trial, made, whole = self._trial, self._trial.truth.made, self._trial.actions.of("llm.call")
        by_pid: dict[int | None, frozenset[int]] = group(self.callers)
        # A call whose maker is unknown fits any pid, but in a run with no census, as in format 1, it fails.
        unknown = frozenset(index for index, pids in enumerate(self.callers) if not pids)
        for index in sorted(unknown.intersection(trial.truth.needed)) if trial.subject.census is None else ():
            self._add(f"nothing shows who made {made[index]}: {NO_CALLER}", index)
        halves = [trial.actions.halves(call) for call in whole]
        claims = [
            (
                trial.calls.recognised(*both) or trial.calls.all,
                frozenset([call.pid, *(half.pid for half in both if half and half.pid is not None)]),
            )
            for call, both in zip(whole, halves, strict=True)
        ]

        def fitting(claim: tuple[frozenset[int], frozenset[int | None]]) -> frozenset[int]:
            fits, pids = claim
            return fits.intersection(*(by_pid.get(pid, NONE) for pid in pids)) | (
                NONE if None in pids else fits & unknown
            )

        pairing = pair(claims, fitting, trial.truth.needed)
        tied = {truth: whole[claim] for claim, truth in pairing.truth_of.items()}
        for claim in pairing.extra:
            if not (free := claims[claim][0] - tied.keys()):
                self._add(f"{name(whole[claim])} stands for a call that another llm.call stands for")
                continue
            index = min(free.intersection(pairing.missing) or free)
            tied[index], truth = whole[claim], self.callers[index]
            for action in filter(None, (whole[claim], *halves[claim])):
                if action.pid not in truth and (action.pid is not None or action is whole[claim]):
                    self.misplaced.add(action.id)
                    said = f"was made by {listed(truth)}" if truth else "was made by some process"
                    self._add(f"{made[index]} {said}, but {name(action)} is on pid {action.pid}", index)
        for index in pairing.missing:
            if index not in tied:
                self._add(f"no llm.call stands for {made[index]}", index)
        if any(half and half.pid is None for both in halves for half in both):
            self._findings.miss("pid of a request or response")
        return dict(sorted(tied.items()))

    def check_messages(self, calls: dict[int, Action]) -> None:
        """A message goes by the call that links it, or else by every exchange that it could be part of."""
        trial = self._trial
        linked: dict[str, list[Connection]] = defaultdict(list)
        for index, call in calls.items():
            for half in filter(None, trial.actions.halves(call)):
                for message in trial.actions.linked(half, f"{half.kind}.http_message"):
                    linked[message.id].append(trial.truth.made[index].connection)
        alike: dict[object, list[Connection]] = defaultdict(list)
        for connection in trial.truth.connections:
            keys: list[object] = ["CONNECT", 200] if connection.tunnel else []
            for exchange in connection.exchanges:
                keys += [exchange.method, exchange.status]
                keys += [
                    sha for each in exchange.calls for sha in (each.request_sha256, each.response_sha256)
                ]
            for key in dict.fromkeys(keys):
                alike[key].append(connection)
        holders = {key: self._holders(connections) for key, connections in alike.items()}
        for action in trial.actions.of("http.message"):
            if action.pid is None:
                self._findings.miss("pid of an HTTP message")
                continue
            truth = self._holders(linked.get(action.id, ()))
            if action.http and action.id not in linked and not trial.peers.allowed:
                http = action.http
                known = http.body_sha256 if http.body_sha256 in holders else None
                truth = holders.get(known or http.method or http.status, set())
            if truth and action.pid not in truth:
                self.misplaced.add(action.id)
                self._add(f"{name(action)} is on pid {action.pid}, but {listed(truth)} held its socket")

    def check_rows(self) -> None:
        trial = self._trial
        # Rows that fit one of several equal connections may be any of them.
        equal = defaultdict(list)
        for target in trial.streams.targets:
            equal[target.wire].append(target.connection)
        holders = {wire: self._holders(connections) for wire, connections in equal.items()}
        truths = {
            index: holders[target.wire]
            for run, target in trial.streams.matched
            if target.connection.exchanges
            for index in run.outbound.rows + run.inbound.rows
        }
        wrong = defaultdict(list)
        for index, row in enumerate(trial.evidence.rows):
            truth = truths.get(index)
            if row.pid is None:
                self._findings.miss("pid of a row")
            elif truth and row.pid not in truth:
                wrong[row.stream, row.pid, f"but {listed(truth)} held its socket"].append(index)
            elif not truth and self._family.is_stranger(row.pid):
                wrong[row.stream, row.pid, "which is no process of the run"].append(index)
        for (stream, pid, because), rows in wrong.items():
            self._add(
                f"stream {stream} has {count(len(rows), 'row')} on pid {pid}, from row {rows[0]}, {because}"
            )

    def _holders(self, connections: Iterable[Connection]) -> set[int]:
        """Empty if that of any is unknown. Behind a relay, the caller and the relay both had the bytes."""
        found: set[int] = set()
        relays = set(self._family.census.helper_pids if self._trial.expect.relayed else ())
        for each in connections:
            pids = self._by_call.get(each.id, set() if self._trial.expect.relayed else owners([each]))
            if not pids:
                return set()
            found |= pids | owners([each]) | relays
        return found

    def _add(self, detail: str, index: int | None = None) -> None:
        call = None if index is None else self._trial.truth.made[index].call.index
        self._findings.add(Failure(detail, call=call, field="pid"))


def listed(pids: Iterable[int | None]) -> str:
    names = sorted(set(map(str, pids)))
    more = len(names) - _MOST_LISTED
    return f"pid {', '.join(names[:_MOST_LISTED])}" + (f" and {more:,} more" if more > 0 else "")
