"""A script of the first release gets the same bytes from the provider as it did then."""

import hashlib

import pytest

from tests.provider.helpers import APIS, call_of, client
from tracerig.model.script import Fault, Script, Tool
from tracerig.provider import Provider

SCRIPTS = {
    "drawn": Script(seed=7, reasoning_deltas=2, reply_bytes=200),
    "tools": Script(tools=(Tool(name="add", arguments={"a": 1}),), send_done=True),
    "commands": Script(commands=("ls",), text="pong", reasoning_deltas=1),
    "error": Script(faults=(Fault(kind="error-event"),)),
}
# As the provider of that release gave them.
DIGESTS = {
    "drawn": "c45fbde11a48b378",
    "tools": "788f5a59ea51d000",
    "commands": "e2abe68b8a8f041c",
    "error": "2e7a9b542a904f97",
}
# What it took no notice of.
IGNORED = {"tool_choice": "none", "response_format": {"type": "json_object"}}


def digest(script, folder):
    replies = hashlib.sha256()
    with Provider(script, folder) as provider, client(provider, trust_env=False) as http:
        for path, body in (
            call_of(a, stream=s, tools=t) for a in APIS for s in (True, False) for t in (True, False)
        ):
            for more in ({}, IGNORED | {"stream_options": {"include_usage": True}}):
                replies.update(http.post(path, json=body | more).content)
        replies.update(http.get("/v1/models", headers={"anthropic-version": "1"}).content)
    return replies.hexdigest()[:16]


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_replies_have_not_changed(name, tmp_path):
    assert digest(SCRIPTS[name], tmp_path) == DIGESTS[name]
