"""Writes claude-tap's records as tracerig evidence. It runs in claude-tap's virtualenv.

claude-tap has put each stream together as one whole reply. Only the names of its fields are changed here.
"""

import json
import sys
from pathlib import Path
from typing import Any

import llm_replies  # type: ignore[import-not-found, unused-ignore]
from claude_tap.trace_store import get_trace_store  # type: ignore[import-not-found]

Json = dict[str, Any]


def evidence(records: list[Json]) -> Json:
    actions: list[Json] = []
    links: list[Json] = []
    for record in records:
        name, request, response = record["request_id"], record["request"], record["response"]
        path, status = request["path"].partition("?")[0], response["status"]
        heads = {"outbound": {"method": request["method"], "path": path}, "inbound": {"status": status}}
        for direction, head in heads.items():
            http = {"direction": direction, **head}
            actions.append({"id": f"{name}.{direction}", "kind": "http.message", "http": http})
        if (read := llm_replies.reader_for(path)) and request["method"] == "POST":
            body = response["body"] if isinstance(response["body"], dict) else {}
            # A record shows an error or it does not. It has no word for a reply that was cut.
            outcome = "error" if status >= 400 or body.get("error") else "success"
            said = read([body] if status < 400 else []) | {"status": outcome, "coarse_status": True}
            own, linking = llm_replies.call(
                name, path, request["body"], said, http_status=status, coarse_status=True
            )
            actions += own
            links += linking
    return {"version": 1, "actions": actions, "links": links}


if __name__ == "__main__":
    store = get_trace_store()
    kept = [record for session in store.list_session_rows() for record in store.load_records(session["id"])]
    Path(sys.argv[1]).write_text(json.dumps(evidence(kept)))
