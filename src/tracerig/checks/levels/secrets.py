"""`secrets`: the run's API key is nowhere in what the tracer kept."""

from tracerig.checks.failure import Failure, Findings, NotJudged
from tracerig.checks.spellings import spellings
from tracerig.checks.subject import Subject
from tracerig.checks.trial import Trial
from tracerig.model.ledger import fingerprint

_SHORTEST_HALF = 12


def check(trial: Trial, findings: Findings) -> str:
    key, haystack = trial.subject.key, trial.haystack
    # A key that is cut in two, by a page, a frame or a record, still has one half whole.
    # One that is hidden only at its two ends still has the half in between.
    middle = len(key) // 2
    halves = [key[middle:], key[:middle], key[middle // 2 :][:middle]]
    parts = halves if middle >= _SHORTEST_HALF else [key]
    needles = {needle: how for part in parts for needle, how in spellings(part, huffman=True).items()}
    if found := haystack.find(needles):
        whole = haystack.find(spellings(key, huffman=True))
        for place, half in (found | whole).items():
            said = f"the API key is {whole[place]}" if place in whole else f"half of the API key is {half}"
            findings.add(Failure(said))
    haystack.require_whole()
    trial.require_matched_call()
    if not key_was_sent(trial.subject):
        raise NotJudged(
            "the provider never got the run's key, as behind a gateway with a key of its own, "
            "so nothing shows that the tracer met it"
        )
    return f"the key is in none of {haystack.extent}, in any spelling or compression that tracerig reads"


def key_was_sent(subject: Subject) -> bool:
    return any(each.client == fingerprint(subject.key) for each in subject.ledger.connections)
