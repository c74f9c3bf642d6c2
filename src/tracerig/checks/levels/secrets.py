"""`secrets`: the run's API key is nowhere in what the tracer kept."""

from tracerig.checks.failure import Failure, Findings
from tracerig.checks.spellings import spellings
from tracerig.checks.trial import Trial

_SHORTEST_HALF = 12


def check(trial: Trial, findings: Findings) -> str:
    key = trial.subject.key
    # A key that is cut in two, by a page, a frame or a record, still has one half whole.
    # One that is hidden only at its two ends still has the half in between.
    middle = len(key) // 2
    halves = [key[middle:], key[:middle], key[middle // 2 :][:middle]]
    parts = halves if middle >= _SHORTEST_HALF else [key]
    needles = {needle: how for part in parts for needle, how in spellings(part, huffman=True).items()}
    if found := trial.haystack.find(needles):
        whole = trial.haystack.find(spellings(key, huffman=True))
        raise Failure(f"the API key is {whole}" if whole else f"half of the API key is {found}")
    trial.require_matched_call()
    return f"the key is in none of {trial.haystack.extent}, in the clear, in hex, in base64 or Huffman-coded"
