import json
import socket
import ssl

import httpx

KEY = "sk-test-4f9c2a7be1d04c55"
AUTH = {"authorization": f"Bearer {KEY}"}
CHAT = "/v1/chat/completions"
APIS = ("openai-chat", "openai-responses", "anthropic-messages", "gemini")
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}


def call_of(api, prompt="hi", *, stream=True, tools=False):
    """The path and the body of a small call."""
    common = {"model": "m", "stream": stream}
    messages, tool = [{"role": "user", "content": prompt}], {"name": "bash", "parameters": SCHEMA}
    method = "streamGenerateContent?alt=sse" if stream else "generateContent"
    path, body, offer = {
        "openai-chat": (CHAT, common | {"messages": messages}, {"type": "function", "function": tool}),
        "openai-responses": ("/v1/responses", common | {"input": prompt}, {"type": "function"} | tool),
        "anthropic-messages": ("/v1/messages", common | {"messages": messages}, {"name": "bash"}),
        "gemini": (
            f"/v1beta/models/m:{method}",
            {"contents": [{"role": "user", "parts": [{"text": prompt}]}]},
            {"functionDeclarations": [tool]},
        ),
    }[api]
    return path, body | ({"tools": [offer]} if tools else {})


def chat(prompt="hi", *, stream=True):
    return call_of("openai-chat", prompt, stream=stream)[1]


def trust(provider, *alpn):
    context = ssl.create_default_context(cafile=provider.ca_file)
    if alpn:
        context.set_alpn_protocols(alpn)
    return context


def client(provider, *, tls=False, kind=httpx.Client, **options):
    options = {"headers": AUTH, "timeout": 60, "base_url": provider.url(tls=tls)} | options
    return kind(verify=trust(provider), **options)


def connect(provider, *alpn):
    """A socket to the provider, with TLS if any protocol is offered."""
    sock = socket.create_connection((provider.host, provider.port), timeout=60)
    return trust(provider, *alpn).wrap_socket(sock, server_hostname="localhost") if alpn else sock


def request_bytes(body, *, path=CHAT, key=KEY, more=""):
    data = json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\n{more}"
    return f"{head}Content-Length: {len(data)}\r\n\r\n".encode() + data


def reads_until(sock, ending):
    """Each read up to `ending`, or up to the end of the stream if that is None."""
    reads = []
    while not (ending and b"".join(reads[-len(ending) :]).endswith(ending)) and (data := sock.recv(1 << 16)):
        reads.append(data)
    return reads


def chat_text(body):
    """The text of a Chat Completions stream."""
    chunks = [json.loads(line[6:]) for line in body.split(b"\n") if line.startswith(b"data: {")]
    return "".join(
        choice["delta"].get("content", "") for each in chunks for choice in each.get("choices", ())
    )


def only(items):
    (item,) = items
    return item


def all_that_was_kept(provider):
    """Every file of a provider that has stopped, and the streams that its ledger holds in base64."""
    streams = [each.outbound.data + each.inbound.data for each in provider.ledger().connections]
    files = [path.read_bytes() for path in provider.ledger_file.parent.rglob("*") if path.is_file()]
    return b"".join(streams + files)
