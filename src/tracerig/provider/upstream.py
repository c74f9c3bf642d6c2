"""Requests to the upstream. The real key goes out in one header, and never comes back."""

import contextlib
import re
from collections.abc import AsyncIterator
from urllib.parse import quote

import httpx

from tracerig.errors import InputError
from tracerig.provider.exchange import KEY_HEADERS, Request
from tracerig.provider.settings import Upstream, is_local

_HOP_BY_HOP = {"connection", "content-length", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade"}
# The reply's encoding is ours to choose, since the key can be found only in a body that we can read.
_NOT_SENT = {*_HOP_BY_HOP, *KEY_HEADERS, "accept-encoding", "cookie", "expect", "host", "http2-settings"}
_NOT_RETURNED = {*_HOP_BY_HOP, "alt-svc", "content-encoding", "set-cookie"}
# What ends an event, in each type of stream.
_STREAMS = {"text/event-stream": re.compile(rb"\n\r?\n|\r\r"), "application/x-ndjson": re.compile(rb"\n")}
_VERSIONED = re.compile(r"/v\d\w*(?:/|$)|/chat/completions$")


class UpstreamFailed(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Answer:
    """An upstream's response, with the key hidden wherever it was echoed."""

    def __init__(self, response: httpx.Response, secret: re.Pattern[bytes]) -> None:
        self._response = response
        self._secret = secret
        self.status = response.status_code
        self.headers = {
            name: _hide(secret, value.encode()).decode()
            for name, value in response.headers.items()
            if name not in _NOT_RETURNED and value.isascii() and not secret.search(name.encode())
        }
        self._type = self.headers.get("content-type", "").partition(";")[0].strip()
        self.streamed = self._type in _STREAMS

    async def whole(self) -> bytes:
        return _hide(self._secret, await self._response.aread())

    async def events(self) -> AsyncIterator[bytes]:
        """Each event as soon as it is whole, so that no read boundary can split the key."""
        pending = bytearray()
        async for data in self._response.aiter_bytes():
            searched = max(len(pending) - 2, 0)
            pending += data
            while end := _STREAMS[self._type].search(pending, searched):
                event, searched = bytes(pending[: end.end()]), 0
                del pending[: len(event)]
                yield _hide(self._secret, event)
        if pending:
            yield _hide(self._secret, bytes(pending))


class UpstreamClient:
    """Follows the shell's proxy variables, SSL_CERT_FILE and SSL_CERT_DIR."""

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._url = _checked_url(upstream.base_url)
        self._key = upstream.read_key()
        for word in (upstream.auth_header_name, upstream.auth_scheme):
            if word is not None and not re.fullmatch(r"[\w-]+", word, re.ASCII):
                raise InputError(
                    "the upstream's auth header and scheme must each be one word.", "Mend the flag."
                )
        spellings = self._key, self._key.replace("/", r"\/"), quote(self._key, safe="")
        self._secret = re.compile(
            "|".join(map(re.escape, spellings)).encode() if self._key else b"(?!)", re.I
        )
        try:
            trust = httpx.create_ssl_context()
            trust.load_default_certs()
            limits = httpx.Limits(max_connections=None)
            # A proxy would be sent the key in the clear.
            proxied = self._url.scheme == "https"
            self._client = httpx.AsyncClient(
                verify=trust, timeout=upstream.timeout_seconds, limits=limits, trust_env=proxied
            )
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            # A proxy's URL may hold a password, so the error's own text is left out.
            raise InputError(
                f"cannot use the shell's CA or proxy settings ({type(error).__name__}).",
                "Check SSL_CERT_FILE, SSL_CERT_DIR, https_proxy and all_proxy.",
            ) from error

    async def aclose(self) -> None:
        await self._client.aclose()

    @contextlib.asynccontextmanager
    async def send(self, request: Request) -> AsyncIterator[Answer]:
        """Raises UpstreamFailed, also while the answer is being read."""
        headers = {
            name.encode("latin-1"): value.encode("latin-1")
            for name, value in request.headers.items()
            if name not in _NOT_SENT and not name.startswith("proxy-")
        }
        if self._key:
            name, value = self._credential(request)
            headers[name.encode()] = value.encode()
        try:
            url = self._url.copy_with(raw_path=self._target(request).encode())
            async with self._client.stream(
                request.method, url, headers=headers, content=request.body
            ) as reply:
                yield Answer(reply, self._secret)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = _hide(self._secret, f"{type(error).__name__} {error}".strip().encode()).decode()
            status = 504 if isinstance(error, httpx.TimeoutException) else 502
            raise UpstreamFailed(status, f"The upstream {self._url.host} failed: {cause}") from None

    def _credential(self, request: Request) -> tuple[str, str]:
        in_query = "x-goog-api-key" if request.keys else "authorization"
        as_sent = next((name for name in KEY_HEADERS if name in request.headers), in_query)
        name = (self._upstream.auth_header_name or as_sent).lower()
        scheme = self._upstream.auth_scheme or ("Bearer" if name == "authorization" else "none")
        return name, self._key if scheme.lower() == "none" else f"{scheme} {self._key}"

    def _target(self, request: Request) -> str:
        """The base URL is the one that the vendor publishes for its SDK, with or without a version."""
        given, _, parameters = request.target.partition("?")
        # A client that takes us for its proxy names a scheme and a host too.
        path, base = "/" + re.sub(r"^(\w+://[^/]*)?/*", "", given), self._url.path.rstrip("/")
        prefix = base.removesuffix("/chat/completions")
        query = "&".join(pair for pair in parameters.split("&") if pair and not pair.startswith("key="))
        # OpenAI's SDK has the version in its base URL, so the upstream's takes the place of the client's.
        rest = re.sub(r"^/v1(?=/)", "", path) if _VERSIONED.search(base) else path
        target = path if prefix and path.startswith(f"{prefix}/") else prefix + rest
        return quote(f"{target}?{query}" if query else target, safe="%/:?&=@+,;$")


def _hide(secret: re.Pattern[bytes], data: bytes) -> bytes:
    return secret.sub(b"***", data)


def _checked_url(text: str) -> httpx.URL:
    with contextlib.suppress(httpx.InvalidURL):
        url = httpx.URL(text)
        if (url.scheme == "https" or is_local(text)) and url.host and not (url.userinfo or url.query):
            return url
    raise InputError(
        "the upstream's base URL must be https://HOST[:PORT][/PATH], since the real key is sent there.",
        "Mend --upstream-base-url. Plain http:// is for a server on loopback.",
    )
