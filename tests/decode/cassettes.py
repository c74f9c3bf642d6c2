"""Reads the recorded exchanges of the corpus."""

import base64
import gzip
import json
from typing import NamedTuple
from urllib.parse import urlsplit

import yaml


class Recording(NamedTuple):
    name: str
    path: str
    request: bytes
    status: int
    content_type: str
    # As it was sent, and with its content encoding removed.
    sent: bytes
    body: bytes


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
    pass


_Loader.add_constructor("!binary", lambda loader, node: base64.b64decode(node.value))


def _body(message):
    if "parsed_body" in message:
        return json.dumps(message["parsed_body"]).encode()
    body = message["body"]
    body = body["string"] if isinstance(body, dict) else body
    return body.encode() if isinstance(body, str) else body


def recordings(corpus):
    for file in sorted((corpus / "cassettes").rglob("*.y*ml")):
        cassette = yaml.load(file.read_bytes(), _Loader)
        for number, exchange in enumerate(cassette.get("interactions") or cassette["http_interactions"]):
            request, response = exchange["request"], exchange["response"]
            url, sent = urlsplit(request["uri"]), _body(response)
            headers = {name.lower(): values[0] for name, values in response["headers"].items()}
            yield Recording(
                name=f"{file.name} #{number}",
                path=f"{url.path}?{url.query}" if url.query else url.path,
                request=_body(request),
                status=response["status"]["code"],
                content_type=headers["content-type"],
                sent=sent,
                body=gzip.decompress(sent) if sent.startswith(b"\x1f\x8b") else sent,
            )
