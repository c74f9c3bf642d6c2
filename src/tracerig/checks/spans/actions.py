"""An export that has a span for each action: each span says what its action says, and sits where it does."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from tracerig.checks.actions import name
from tracerig.checks.calls.fields import Claim
from tracerig.checks.calls.tying import circumstances, miscount
from tracerig.checks.circumstances import CLOCK_NS, Clock
from tracerig.checks.comparison import Comparison
from tracerig.checks.failure import Failure, Findings
from tracerig.checks.spans.tree import Tree, stated
from tracerig.checks.trial import Trial
from tracerig.conventions import Span
from tracerig.model.evidence import Action

HALVES = ("llm.request", "llm.response")
_OF_A_CALL = ("llm.call", *HALVES)
_EXPORTED = (*_OF_A_CALL, "http.message", "process.exec", "agent.invocation", "agent.identity")
# A span may call an error what its action calls incomplete.
_CUT = ("incomplete", "error")
_VERSIONS = {"http/1.1": ("1.0", "1.1"), "h2": ("2", "2.0")}


class ActionSpans:
    def __init__(self, trial: Trial, tree: Tree, findings: Findings) -> None:
        self._trial, self._tree, self._findings = trial, tree, findings
        self._kinds = {span.id: kind for span in tree.spans if (kind := stated(span, "action.kind"))}
        self._roles: dict[tuple[str, str], list[str]] = {}
        for link in trial.evidence.links:
            self._roles.setdefault((link.parent, link.child), []).append(link.role)
        # Each way, for the spans that name an action of the evidence.
        self.action_of: dict[str, Action] = {}
        self._span_of: dict[str, Span] = {}
        for span in self.of(*set(self._kinds.values())):
            self._bind(span)

    def of(self, *kinds: str) -> list[Span]:
        return [span for span in self._tree.spans if self._kinds.get(span.id) in kinds]

    def check(self) -> None:
        self._findings.add(*self._lost(), *self._misplaced_halves())
        for span_id, action in self.action_of.items():
            self._compare(self._tree.by_id[span_id], action)
        for call in self._trial.actions.of("llm.call"):
            self._findings.add(*self._mistimed(call))

    def _bind(self, span: Span) -> None:
        named, kind, actions = stated(span, "action.id"), self._kinds[span.id], self._trial.actions
        if named is None or not actions.by_id:
            return
        action = actions.by_id.get(named)
        if action and action.kind == kind:
            if self._span_of.setdefault(named, span) is span:
                self.action_of[span.id] = action
            else:
                self._findings.add(Failure(f"{name(action)} has two spans"))
        # An adapter may keep a whole kind out of the actions.
        elif action or actions.of(kind):
            self._findings.add(Failure(f"{span} names the action {named}, which is no {kind} of the trace"))

    def _lost(self) -> Iterator[Failure]:
        trial, counts = self._trial, Counter(self._kinds.values())
        seen = {kind: counts[kind] for kind in _OF_A_CALL}
        uneven = len(set(seen.values())) > 1 and not trial.truth.side
        if uneven or not all(len(trial.truth.needed) <= n <= len(trial.truth.made) for n in seen.values()):
            yield miscount(trial, seen, "span")
        if not self._span_of:
            return
        needed = set(trial.truth.needed)
        optional = trial.actions.under(
            call.id
            for call in trial.actions.of("llm.call")
            if needed.isdisjoint(trial.calls.recognised(*trial.actions.halves(call)) or needed)
        )
        for action in trial.evidence.actions:
            if action.kind in _EXPORTED and action.id not in self._span_of and action.id not in optional:
                yield Failure(f"{name(action)} has no span")

    def _misplaced_halves(self) -> Iterator[Failure]:
        calls = {span.id: span for span in self.of("llm.call")}
        taken: dict[tuple[str, str], Span] = {}
        for half in self.of(*HALVES):
            # A span has one parent. Where that is an agent's span, its call is among its links.
            call = next((calls[each] for each in (half.parent, *half.links) if each in calls), None)
            kind = self._kinds[half.id]
            if call is None or half.parent is None:
                parent = self._tree.parent(half) or "nothing"
                yield Failure(f"{half} should be under the span of its llm.call, but is under {parent}")
            elif taken.setdefault((call.id, kind), half) is not half:
                yield Failure(f"{call} has two {kind} spans under it")
            elif action := self.action_of.get(call.id):
                own = self._trial.actions.halves(action)[kind == "llm.response"]
                if own and self.action_of.get(half.id, own) is not own:
                    yield Failure(f"{half} is under {call}, whose {name(action)} links {name(own)} instead")

    def _compare(self, span: Span, action: Action) -> None:
        into, holder = Comparison(), str(span)
        for key, expected in _facts(action).items():
            if expected is not None:
                into.offer(holder, key, expected, span.attributes.get(key))
        if (version := span.attributes.get("network.protocol.version")) is not None:
            spoken = [v for each in self._trial.truth.connections for v in _VERSIONS[each.protocol]]
            # The CONNECT before a tunnel, and another peer, may speak any version.
            free = self._trial.peers.allowed or any(each.tunnel for each in self._trial.truth.connections)
            # The conventions want the number alone, but `http/1.1` and `h2` state the same fact.
            number = str(version).lower().removeprefix("http/").removeprefix("h")
            same = number in spoken or (free and any(number in each for each in _VERSIONS.values()))
            into.require(holder, "network.protocol.version", " or ".join(sorted({*spoken})), version, same)
        if action.kind == "agent.invocation" and (operation := span.attributes.get("gen_ai.operation.name")):
            into.require(holder, "gen_ai.operation.name", "invoke_agent", operation)
        serving = action.kind == "http.message" and self._trial.peers.allowed
        if action.kind in _EXPORTED and span.kind in ("SERVER", "PRODUCER", "CONSUMER") and not serving:
            into.require(holder, "span kind", "INTERNAL or CLIENT", span.kind)
        _compare_status(into, span, action)
        times = {"start": (action.start_ns, span.start_ns), "end": (action.end_ns, span.end_ns)}
        for which, (own, seen) in times.items():
            if own is not None:
                into.require(holder, f"{which} time", own, seen, abs(own - seen) <= CLOCK_NS)
        Clock(into, holder, (span.start_ns, span.end_ns)).within(self._trial.subject.window)
        self._compare_parent(into, span, action)
        self._findings.add(*(wrong.failure(name(action)) for wrong in into.wrong))
        self._findings.miss(*into.unreported)

    def _compare_parent(self, into: Comparison, span: Span, action: Action) -> None:
        role, parent = stated(span, "link.role"), self.action_of.get(span.parent or "")
        if parent and self._roles:
            if not (roles := self._roles.get((parent.id, action.id))):
                if action.kind not in HALVES:
                    into.fault(str(span), "parent", f"is the span of {name(parent)}, which does not link it")
            elif role is not None:
                into.require(str(span), "link role", roles[0], role, role in roles)
        elif span.parent is None and (role or action.kind == "llm.call"):
            above = [each for each, child in self._roles if child == action.id and each in self._span_of]
            if above:
                into.fault(str(span), "parent", f"is missing, though {self._span_of[above[0]]} links it")

    def _mistimed(self, call: Action) -> Iterator[Failure]:
        """Where only the spans have times, they are held against the ledger's."""
        trial, halves = self._trial, self._trial.actions.halves(call)
        fits = trial.calls.recognised(*halves)
        if call.start_ns is not None or not fits or not trial.truth.made[min(fits)].call.times:
            return
        timed = [
            replace(each, start_ns=span.start_ns, end_ns=span.end_ns)
            if each and (span := self._span_of.get(each.id))
            else None
            for each in (call, *halves)
        ]
        claim = Claim(timed[0], timed[1], timed[2])
        if all(circumstances(trial, claim, index).wrong for index in fits):
            made = trial.truth.made[min(fits)]
            for wrong in circumstances(trial, claim, min(fits)).wrong:
                yield wrong._replace(holder=f"the span of {wrong.holder}").failure(made, made.call.index)


def _facts(action: Action) -> dict[str, Any]:
    """What an action says, by the names that OpenTelemetry's conventions have for it."""
    facts: dict[str, Any] = {"process.pid": action.pid}
    if program := action.program:
        facts |= {
            "process.executable.path": program.executable,
            "process.command_args": list(program.argv) or None,
            "process.parent_pid": program.parent_pid,
            "process.exit.code": program.exit_code,
        }
    if http := action.http:
        path, _, query = (http.path or "").partition("?")
        facts |= {
            "http.request.method": http.method,
            "url.path": path or None,
            "url.query": query or None,
            "http.response.status_code": http.status,
        }
        if server := action.server:
            facts |= {"server.address": server.host, "server.port": server.port}
    return facts


def _compare_status(into: Comparison, span: Span, action: Action) -> None:
    holder, said = str(span), stated(span, "action.status")
    if said in ("success", "error", "incomplete") and action.states_status:
        into.require(holder, "action status", action.status, said, (action.status, said) == _CUT)
    # An export may call every span OK, and keep the outcome in an attribute.
    failed = action.status != "success"
    if span.failed != failed and (span.failed or said == action.status) and action.states_status:
        into.require(holder, "status", "ERROR" if failed else "OK", "ERROR" if span.failed else "OK")
    if not failed and action.states_status:
        into.offer(holder, "error type", None, span.attributes.get("error.type"))
