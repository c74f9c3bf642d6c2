"""Every release must open this trace of a shell script that calls the provider with curl. Never remake it."""

from hashlib import sha256
from pathlib import Path

import pytest

from tracerig.cli import main
from tracerig.model.llm import ToolCall, Usage
from tracerig.recorder import open_trace, read_exchanges

TRACE = Path(__file__).parent / "fixtures" / "format-1.db"


def test_its_calls():
    with open_trace(TRACE) as trace:
        tool, hello, refused = trace.calls()
        assert (trace.run.name, trace.state, trace.health) == ("demo", "finished", "clean")
        assert trace.request(hello).messages[0].text == "Say hello."
        assert next(trace.rows()).data.startswith(b"POST /v1/chat/completions HTTP/1.1\r\n")
    assert tool.tool_calls == (ToolCall("call_035baca71e636c3b970fcfa8", "shell", '{"command":"date"}'),)
    assert (hello.text, hello.usage) == ("Hello, 안녕.", Usage(4790, 635))
    assert (refused.status, refused.http_status, refused.usage) == ("error", 429, Usage(None, None))


@pytest.mark.parametrize(
    ("command", "part"),
    [
        ("show", "process.exec  date -u +%A"),
        ("show --json", '"finish_reason": "tool_calls"'),
        ("export -o - --content", "What day is it?"),
        ("export --format evidence", "llm.response.http_message"),
        ("view -o -", '"note":"Hello, 안녕."'),
    ],
)
def test_every_command_reads_it(capsys, command, part):
    assert main([*command.split(), str(TRACE)]) == 0
    assert part in capsys.readouterr().out


def test_what_format_2_added_is_there_too_and_the_file_is_left_alone(tmp_path):
    before = TRACE.read_bytes()
    (copy := tmp_path / "t.db").write_bytes(before)
    with open_trace(copy) as trace:
        calls, exchanges = list(trace.calls()), list(read_exchanges(trace))
        assert {"rows", "llm.call"} <= set(trace.run.captured)
        assert next(trace.actions("llm.call")).detail.provider == "openai"
        assert list(trace.changes(trace.revision).actions) == list(trace.actions())
    assert [each.call for each in exchanges] == [call.id for call in calls]
    assert [sha256(each.response.data).hexdigest() for each in exchanges] == [
        call.response_sha256 for call in calls
    ]
    assert (copy.read_bytes(), list(tmp_path.iterdir())) == (before, [copy])
