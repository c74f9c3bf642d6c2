"""What AcTrail's tools print, in the evidence's words. Nothing here adds to it."""

import errno
import json
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]
# It reports what `connect` returned, which says nothing yet for a socket that does not block.
_OUTCOMES = {0: "connected", errno.ECONNREFUSED: "refused", errno.EINPROGRESS: None}


def to_evidence(reported: Json) -> Json:
    """`reported` is what drive.py gathers: payloads, actions, links, graph, otlp, tree, bodies and pids."""
    graph, pids, tree = reported["graph"], reported["pids"], reported["tree"]
    shown = {child for _, child in tree}
    listed = reported["actions"]
    withdrawn = {action["action_id"] for action in listed if _is_withdrawn(action, shown)}
    links = [
        {"parent": link["parent_action_id"], "child": link["child_action_id"], "role": link["role"]}
        for link in reported["links"]
        if link["valid"] and not {link["parent_action_id"], link["child_action_id"]} & withdrawn
    ]
    linked = {(link["parent"], link["child"]) for link in links}
    # The tree shows some actions under a parent that no stored link gives them.
    links += [
        {"parent": parent, "child": child, "role": "action-tree.child"}
        for parent, child in tree
        if parent and (parent, child) not in linked
    ]
    (trace,) = _nodes(graph, "Trace")
    connections = list(_connections(graph, pids))
    return {
        "version": 1,
        "health": trace["attributes"]["health"].lower(),
        "diagnostics": [
            f"trace {trace['attributes']['state']}, profile {trace['attributes']['profile']}",
            *(
                f"{node['title']}: {node['attributes'].get('message')}"
                for node in _nodes(graph, "Diagnostic")
            ),
        ],
        "rows": list(_rows(reported["payloads"], graph, pids)),
        "actions": [
            _action(action, pids, reported["bodies"])
            for action in listed
            if action["action_id"] not in withdrawn
        ]
        + connections,
        "links": links,
        "roots": [child for parent, child in tree if not parent] + [each["id"] for each in connections],
        "otlp": reported["otlp"],
    }


def _nodes(graph: Json, kind: str) -> list[Json]:
    return [node for node in graph["nodes"] if node["kind"] == kind]


def _is_withdrawn(action: Json, shown: set[str]) -> bool:
    """AcTrail marks an action that it has replaced, and its tree folds a vfork into its command."""
    folded = action["kind"] == "process.fork_attempt" and action["action_id"] not in shown
    return folded or action["attributes"].get("actrail.action.valid") == "false"


def _rows(payloads: list[Json], graph: Json, pids: Json) -> Iterator[Json]:
    # The viewer lists rows without their bytes, which the exported graph has.
    data = {node["id"]: node["attributes"].get("bytes_base64", "") for node in _nodes(graph, "Payload")}
    # A later piece of a long write takes a sequence number that the next write may take too.
    firsts = {_operation(row): row["sequence"] for row in payloads if row["operation_offset"] == 0}
    for row in sorted(
        payloads, key=lambda row: (firsts.get(_operation(row), row["sequence"]), row["sequence"])
    ):
        if row["source_boundary"] != "Stdio" and row["content_state"] != "Ciphertext":
            yield {
                "stream": row["stream_key"],
                "direction": row["direction"],
                "source": row["source_boundary"],
                "library": row["library"],
                "symbol": row["symbol"],
                "data": data[f"payload:{row['segment_id_raw']}"],
                "pid": _pid(row, pids),
                "complete": row["truncation"] == "Complete",
            }


def _operation(row: Json) -> tuple[str, str, int]:
    return row["stream_key"], row["direction"], row["operation_id"]


def _connections(graph: Json, pids: Json) -> Iterator[Json]:
    """These are events of its graph, with no place in its action tree."""
    for event in _nodes(graph, "Event"):
        said = event["attributes"]
        if (said.get("operation"), said.get("transport")) == ("connect", "tcp") and "remote" in said:
            address, _, port = said["remote"].rpartition(":")
            yield {
                "id": event["id"],
                "kind": "net.connection",
                "pid": pids.get(said["process_process_id"]),
                "connection": {
                    "address": address.strip("[]"),
                    "port": int(port),
                    "outcome": _OUTCOMES.get(-int(said["result"]), "failed"),
                },
            }


def _action(action: Json, pids: Json, bodies: Json) -> Json:
    name, kind, said = action["action_id"], action["kind"], action["attributes"]
    renamed = {"id": name, "kind": kind, "pid": _pid(action, pids), "status": _status(action)}
    match kind, said.get("http.operation"):
        case "http.message", "request":
            renamed["http"] = {
                "direction": "outbound",
                "method": said.get("method"),
                "path": said.get("target"),
            }
        case "http.message", "response":
            renamed["http"] = {"direction": "inbound", "status": _number(said.get("status_code"))}
        case "http.message", operation:
            # It gives this kind to each HTTP/2 frame too, and a frame is not a request or a response.
            renamed["kind"] = f"http.{operation}"
        case "llm.request", _:
            renamed["request"] = {"model": said.get("llm.request.model"), "body": bodies.get(name)}
        case "llm.response", _:
            renamed["response"] = _reply(said)
        case "process.exec", _:
            renamed["program"] = {
                "executable": said.get("process.executable", ""),
                "argv": _arguments(said),
                "parent_pid": _number(said.get("ppid")),
            }
        case "file.read" | "file.write" | "file.modify", _ if "file.path" in said:
            change = said.get("file.change_kind")
            known = change in ("created", "modified", "deleted")
            renamed["file"] = {"path": said["file.path"], "change": change if known else None}
        case "mcp.tool_call", _:
            renamed["pid"] = pids.get(said.get("mcp.client.process_id"))
            renamed["mcp"] = _mcp(said, bodies)
    if kind == "http.message":
        # Its status is that of the head alone, and says nothing of how the body ended.
        del renamed["status"]
    return renamed


def _mcp(said: dict[str, str], bodies: Json) -> Json:
    asked, answered = (
        bodies.get(said.get(f"mcp.{each}.action_id", "")) or {} for each in ("request", "response")
    )
    content = answered.get("result", {}).get("content")
    return {
        "tool": said.get("mcp.tool.name", ""),
        "server": said.get("mcp.server.name"),
        "arguments": asked.get("params", {}).get("arguments"),
        "result": content and "\n".join(part["text"] for part in content if "text" in part),
    }


def _arguments(said: dict[str, str]) -> list[str]:
    """`argv` joins them by newlines, `command_line` by spaces. A newline in both is in an argument."""
    if "argv" not in said:
        return []
    joined, line = said["argv"], said.get("command_line", "")
    if len(line) != len(joined):
        return joined.split("\n")
    marked = ("\0" if pair == ("\n", " ") else pair[0] for pair in zip(joined, line, strict=True))
    return "".join(marked).split("\0")


def _pid(item: Json, pids: Json) -> Any:
    """Rows and actions name a process by a number of AcTrail's own."""
    return pids.get(str(item["process"]["process_id"]))


def _status(action: Json) -> str:
    """AcTrail's word for a cut is a partial error: what was still open when the trace closed."""
    if action["status"] == "success" or (action["status"], action["completeness"]) == ("error", "complete"):
        return str(action["status"])
    return "incomplete"


def _reply(said: dict[str, str]) -> Json:
    tools = json.loads(said.get("llm.response.tool_calls_json", "[]"))
    return {
        "text": said.get("llm.response.content_text", ""),
        "reasoning": said.get("llm.response.reasoning_text", ""),
        "tool_calls": [
            {
                "id": tool.get("id"),
                "name": tool.get("function", {}).get("name", ""),
                "arguments": tool.get("function", {}).get("arguments", ""),
            }
            for tool in tools
        ],
        "usage": {
            "input_tokens": _number(said.get("llm.response.prompt_tokens")),
            "output_tokens": _number(said.get("llm.response.completion_tokens")),
        },
        "finish_reason": said.get("llm.response.finish_reason"),
    }


def _number(text: str | None) -> int | None:
    return None if text is None else int(text)
