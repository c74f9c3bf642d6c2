"""The habits of real CLIs that no canary scenario meets."""

import contextlib
import dataclasses
import re

import pytest

from tests.recorder.helpers import tracerig
from tests.replay.helpers import AGENT, Place
from tracerig.agents.agent import Agent
from tracerig.agents.turn import Turn
from tracerig.agents.vendors import Endpoint, find_vendor
from tracerig.model.script import Script, Tool
from tracerig.process import Network
from tracerig.provider import Provider
from tracerig.toolchains import build, recipes


@contextlib.contextmanager
def real(vendor, script, folder):
    """The provider, and a function that runs one turn in `folder`."""
    artifact = build(recipes()[vendor])
    with Network() as network, Provider(script, folder / "provider", network=network) as provider:
        if not network.isolated:
            pytest.skip(network.reason)
        endpoint = Endpoint(provider.tls_base_url, "sk-dummy", provider.ca_file)
        agent = Agent.offline(
            find_vendor(vendor),
            artifact.path,
            endpoint,
            home=folder / "home",
            network=network,
            bin_dirs=artifact.bin_dirs,
        )

        def run(prompt, *args, **options):
            with Turn(dataclasses.replace(agent, args=args), prompt, folder, **options) as turn:
                return turn.wait()

        yield provider, run


def test_claude_is_refused_permission_at_once_unless_its_arguments_grant_it(tmp_path):
    with real("claude", Script(commands=("touch made",)), tmp_path) as (_, run):
        assert run("Make it.").problems == ("tool-error",)
        assert not (tmp_path / "made").exists()
        # The option takes any number of values, and must not swallow the prompt.
        assert run("Make it.", "--allowedTools", "Bash").problems == ()
        assert (tmp_path / "made").exists()


def test_opencode_is_not_stopped_at_a_tool_call_whose_reason_is_stop(tmp_path):
    script = Script(text="All done.", tools=(Tool(name="bash", arguments={"command": "true"}),))
    recorded = Place(tmp_path / "first").record(script, [*AGENT, "go"])
    replies, reason = (
        tracerig("export", recorded.trace, "--format=recording", text=True).stdout,
        r"reason\":\"",
    )
    assert f"{reason}tool_calls" in replies
    (file := tmp_path / "replies.json").write_text(replies.replace(f"{reason}tool_calls", f"{reason}stop"))
    with real("opencode", Script(recording=str(file)), tmp_path) as (_, run):
        outcome = run("go", linger=0.001)
    assert (outcome.count("tool_result"), outcome.text) == (1, "All done.")


def test_codex_resumes_in_the_folder_of_a_flag_that_resume_rejects(tmp_path):
    (work := tmp_path / "elsewhere").mkdir()
    flags = ("--cd", str(work), "--sandbox", "read-only")
    with real("codex", Script(echo=r"mark-\w+"), tmp_path) as (provider, run):
        first = run("mark-one", *flags)
        second = run("Which was it?", *flags, resume=first.session_id)
    assert (second.problems, second.session_id, second.text) == ((), first.session_id, "mark-one")
    told = "".join(message.text for message in provider.ledger().calls[-1].messages)
    assert set(re.findall("<cwd>(.*?)</cwd>", told)) == {str(work)}


def test_codex_exits_0_on_an_unknown_session_and_that_is_a_failure(tmp_path):
    with real("codex", Script(), tmp_path) as (_, run):
        outcome = run("Hello.", resume="no-such-session")
    assert (outcome.exit_code, outcome.ok, outcome.problems) == (0, False, ("session-changed",))
