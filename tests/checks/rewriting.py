"""Walking real evidence as JSON, to change one value at a time."""

import base64
import json
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tracerig.model.evidence import Evidence

# What a value that has only a few spellings becomes.
OTHER = {
    "outbound": "inbound",
    "inbound": "outbound",
    "TlsUserSpace": "Syscall",
    "Syscall": "TlsUserSpace",
    "clean": "degraded",
    "success": "error",
    "error": "success",
    "incomplete": "success",
    "user": "assistant",
    "assistant": "user",
    "system": "user",
    "tool": "assistant",
    "connected": "refused",
    "refused": "connected",
    **dict.fromkeys(("created", "modified", "renamed", "read"), "deleted"),
    "deleted": "modified",
    "openssl": "gnutls",
    "boringssl": "gnutls",
}
JSON_ATTRIBUTES = (
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "gen_ai.system_instructions",
    "gen_ai.tool.definitions",
)


class Place(NamedTuple):
    """One value. `field` is its name in docs/checks.md, and `holder` the kind of thing that has it."""

    holder: str
    field: str
    path: tuple

    @property
    def in_spans(self):
        return self.path[0] == "otlp"


def unpacked(subject):
    """The evidence as JSON, with the JSON inside attributes opened."""
    tree = json.loads(msgspec.json.encode(subject.evidence))
    for span in spans(tree):
        for each in span.get("attributes", ()):
            if each["key"] in JSON_ATTRIBUTES:
                each["value"] = {"json": json.loads(each["value"]["stringValue"])}
    return tree


def copied(tree):
    return msgspec.json.decode(msgspec.json.encode(tree))


def packed(subject, tree):
    tree = copied(tree)
    for span in spans(tree):
        for each in span.get("attributes", ()):
            if "json" in each["value"]:
                each["value"] = {"stringValue": json.dumps(each["value"]["json"])}
    return replace(subject, evidence=msgspec.json.decode(json.dumps(tree), type=Evidence))


def spans(tree):
    groups = (tree.get("otlp") or {}).get("resourceSpans", ())
    return [span for group in groups for scope in group["scopeSpans"] for span in scope["spans"]]


def attribute(span, key):
    return next((each["value"] for each in span.get("attributes", ()) if each["key"] == key), None)


def places(tree):
    yield Place("evidence", "health", ("health",))
    for part in "diagnostics", "rows", "links", "roots":
        for at, each in enumerate(tree[part]):
            holder = each["role"] if part == "links" else part
            yield from (Place(holder, *leaf) for leaf in leaves(each, part, (part, at)))
    for at, action in enumerate(tree["actions"]):
        yield from (Place(action["kind"], *leaf) for leaf in leaves(action, "actions", ("actions", at)))
    for g, group in enumerate((tree["otlp"] or {}).get("resourceSpans", ())):
        path = ("otlp", "resourceSpans", g)
        yield from (
            Place("resource", *leaf) for leaf in of_otlp(group["resource"], "resource", (*path, "resource"))
        )
        for s, scope in enumerate(group["scopeSpans"]):
            here = (*path, "scopeSpans", s)
            yield from (Place("scope", *leaf) for leaf in of_otlp(scope["scope"], "scope", (*here, "scope")))
            for at, span in enumerate(scope["spans"]):
                kind = attribute(span, "tracerig.action.kind") or {"stringValue": "llm.call"}
                found = of_otlp(span, "span", (*here, "spans", at))
                yield from (Place(f"span of {kind['stringValue']}", *leaf) for leaf in found)


def of_otlp(message, name, path):
    for key, value in message.items():
        if key != "attributes":
            yield from leaves(value, f"{name}.{key}", (*path, key))
            continue
        for at, each in enumerate(value):
            inner = (*path, key, at, "value")
            if "json" in each["value"]:
                yield from leaves(each["value"]["json"], each["key"], (*inner, "json"))
            else:
                field = (
                    each["key"] if name == "span" or each["key"] == "process.pid" else f"{name}.attributes"
                )
                yield from ((field, leaf) for _, leaf in leaves(each["value"], "", inner))


def leaves(value, name, path):
    # A body, a tool's arguments and its schema are each one field, whatever they hold.
    whole = name.endswith((".body", ".arguments", ".parameters", ".attributes"))
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, name if whole else f"{name}.{key}", (*path, key))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from leaves(item, name, (*path, at))
    elif value is not None:
        yield name, path


def changed(tree, place, random):
    """A copy in which that one value is another that its type allows."""
    tree = copied(tree)
    *way, last = place.path
    holder = tree
    for step in way:
        holder = holder[step]
    holder[last] = another(holder[last], last, place, random)
    return tree


def another(value, key, place, random):
    if isinstance(value, bool):
        return not value
    if str(key).endswith(("_ns", "UnixNano")):
        return type(value)(int(value) + random.choice((-1, 1)) * random.randrange(20, 600) * 10**9)
    if place.field == "span.kind":
        return 2
    if place.field == "span.status.code":
        return 0 if value in (2, "STATUS_CODE_ERROR") else 2
    if isinstance(value, float):
        return value + 60
    if isinstance(value, int) or key == "intValue":
        return type(value)(int(value) + random.randrange(100, 200))
    if place.field == "rows.data":
        # The start of a row is never inside a credential, whose value is free.
        data = base64.b64decode(value)
        return base64.b64encode(bytes([data[0] ^ 1]) + data[1:]).decode()
    if key == "type" and place.field.startswith("actions."):
        return "reasoning" if value == "text" else "media"
    if place.field in ("actions.id", "links.parent", "links.child", "roots"):
        return f"{value}-other"
    if value in OTHER:
        return OTHER[value]
    letters = [at for at, each in enumerate(value) if each.isalnum()]
    if not letters:
        return value + "7"
    at = random.choice(letters[:40])
    return value[:at] + ("8" if value[at] == "7" else "7") + value[at + 1 :]
