"""One target under atheris: `python -m fuzz.worker TARGET LIBFUZZER_ARGS...`. libFuzzer ends the process."""

import sys

import atheris

from fuzz.targets import load


def main() -> None:
    program, name, *options = sys.argv
    # So that the fuzzer learns the words that a parser compares its input with.
    atheris.enabled_hooks.add("str")
    with atheris.instrument_imports(include=["tracerig"]):
        target = load(name)
        # What is imported late, as the finders are, must be instrumented too.
        atheris.Setup([program, *options], target.run)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
