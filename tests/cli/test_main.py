import sys

import pytest

from tests.suite.helpers import tracerig
from tracerig import cli


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_every_command_has_help(command):
    done = tracerig(command, "--help")
    assert (done.returncode, f"usage: tracerig {command}" in done.stdout) == (0, True)


def test_a_mistyped_command_names_the_nearest(capsys):
    assert cli.main(["chek"]) == 2
    assert "Did you mean 'check'?" in capsys.readouterr().err


def test_another_platform_gets_one_clear_message(monkeypatch, capsys):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert cli.main(["list"]) == 2
    assert "darwin, and tracerig needs Linux" in capsys.readouterr().err


def test_a_fault_of_our_own_cannot_be_taken_for_a_verdict(monkeypatch, capsys):
    monkeypatch.setattr("tracerig.cli.list.all_cases", lambda: 1 / 0)
    assert cli.main(["list"]) == 2
    assert "ZeroDivisionError" in capsys.readouterr().err


@pytest.mark.parametrize("value", ["-1", "nan", "inf", "7s"])
@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("swarm stop a --grace", "a number of seconds"),
        ("provider --timeout-seconds", "a number of seconds"),
        ("swarm log a --last", "a count"),
        ("trace --expect-calls", "a count"),
    ],
)
def test_a_bad_number_is_named_with_what_was_wanted(capsys, words, wanted, value):
    with pytest.raises(SystemExit):
        cli.main(f"{words}={value}".split())
    assert f"'{value}' is not {wanted}" in capsys.readouterr().err
