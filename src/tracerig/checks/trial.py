"""One subject under judgement, with the work that several levels share done once."""

from functools import cached_property

from tracerig.checks.actions import Actions
from tracerig.checks.calls import Calls
from tracerig.checks.failure import NotJudged
from tracerig.checks.peers import Peers
from tracerig.checks.search import Haystack
from tracerig.checks.streams import Streams
from tracerig.checks.subject import Subject
from tracerig.checks.truth import Truth


class Trial:
    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.evidence = subject.evidence
        self.expect = subject.expect
        self.truth = Truth(subject)
        self.actions = Actions(subject.evidence)
        self.calls = Calls(self.truth)
        self.peers = Peers(subject)

    @cached_property
    def streams(self) -> Streams:
        return Streams(self.truth, self.evidence.rows)

    @cached_property
    def haystack(self) -> Haystack:
        return Haystack(self.subject)

    def require_matched_call(self) -> None:
        """What is absent from a trace means nothing unless the trace holds something."""
        needed = set(self.truth.needed)
        if any(self.calls.asked(each) & needed for each in self.actions.of("llm.request")):
            return
        spoken = {index for index in needed if self.truth.made[index].call.reply.text}
        if any(self.calls.answered(each) & spoken for each in self.actions.of("llm.response")):
            return
        carriers = {self.truth.made[index].connection.id for index in needed}
        if not any(
            target.connection.id in carriers and not target.preamble for _, target in self.streams.matched
        ):
            raise NotJudged(
                "nothing in the trace matches a call in the ledger, and an empty trace proves nothing"
            )
