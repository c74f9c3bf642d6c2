"""The agent's core memory, which a relay keeps encrypted (NIP-AE)."""

import base64
import hashlib
import hmac
import json
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit, urlunsplit

import httpx
from cryptography.hazmat.primitives.asymmetric import ec
from nostr_sdk import Event, EventBuilder, Keys, Kind, NostrSdkError, PublicKey, Tag  # type: ignore[import-untyped]

from tracerig.agents.acp.instructions import FIRST_RUN
from tracerig.agents.acp.reading import parse_json
from tracerig.agents.acp.settings import Settings

SECONDS = 3
_MEMORY_KIND = 30174
_HTTP_AUTH_KIND = 27235
_MOST_EVENTS = 16
_LONGEST_REPLY = 4 * 1024 * 1024


class Unavailable(Exception):
    """The memory cannot be had. That is not the same as there being none."""


class Memory:
    """Of one agent for one owner."""

    def __init__(self, settings: Settings) -> None:
        if not settings.identity or not settings.relay_url:
            raise Unavailable("it needs --private-key")
        self._keys = Keys.parse(settings.identity.secret)
        self._agent = settings.identity.public
        self._attestation = os.environ.get("BUZZ_AUTH_TAG", "")
        owner = _attested_owner(self._attestation, self._agent) or settings.options.agent_owner
        if not owner:
            raise Unavailable("BUZZ_AUTH_TAG is not an owner's attestation of this agent")
        try:
            self._owner = PublicKey.parse(owner.strip().lower())
            self._address = _core_address(settings.identity.secret, self._owner.to_hex())
        except (NostrSdkError, ValueError):
            raise Unavailable("--agent-owner is not a public key") from None
        relay = urlsplit(settings.relay_url)
        scheme = "https" if relay.scheme in ("wss", "https") else "http"
        self._url = urlunsplit((scheme, relay.netloc, f"{relay.path.rstrip('/')}/query", "", ""))

    def recall(self) -> str:
        """The newest valid profile or, if the relay says that there is none, a hint. One request."""
        try:
            records = parse_json(self._query().decode())
        except ValueError:
            raise Unavailable("the relay's answer is not JSON") from None
        if not isinstance(records, list):
            raise Unavailable("the relay's answer is not a list")
        if not records:
            return FIRST_RUN
        for event in sorted(self._verified(records), key=_newest_first):
            if (profile := self._profile(event)) is not None:
                return profile
        raise Unavailable("nothing that the relay sent could be verified and decrypted")

    def _query(self) -> bytes:
        wanted = {
            "kinds": [_MEMORY_KIND],
            "authors": [self._agent],
            "#d": [self._address],
            "#p": [self._owner.to_hex()],
            "limit": _MOST_EVENTS,
        }
        body = json.dumps([wanted]).encode()
        headers = {"Authorization": self._authorization(body), "Content-Type": "application/json"}
        if self._attestation:
            headers["X-Auth-Tag"] = self._attestation
        answer = b""
        try:
            with httpx.stream("POST", self._url, content=body, headers=headers, timeout=None) as response:
                if not response.is_success:
                    raise Unavailable(f"the relay answered {response.status_code}")
                for chunk in response.iter_bytes():
                    if len(answer := answer + chunk) > _LONGEST_REPLY:
                        raise Unavailable("the relay's answer is too long")
        # The last three come from proxy and certificate settings.
        except (httpx.HTTPError, httpx.InvalidURL, ImportError, OSError, ValueError) as error:
            raise Unavailable(f"the request to the relay failed ({error})") from None
        return answer

    def _authorization(self, body: bytes) -> str:
        """NIP-98. The nonce keeps two runs in one second from looking like a replay."""
        tags = {
            "u": self._url,
            "method": "POST",
            "payload": hashlib.sha256(body).hexdigest(),
            "nonce": os.urandom(16).hex(),
        }
        builder = EventBuilder(Kind(_HTTP_AUTH_KIND), "").tags([Tag.parse(list(tag)) for tag in tags.items()])
        return "Nostr " + base64.b64encode(builder.finalize(self._keys).as_json().encode()).decode()

    def _verified(self, records: list[Any]) -> Iterator[Event]:
        for record in records:
            try:
                event = Event.from_json(json.dumps(record))
            except NostrSdkError:
                continue
            tags = [tag.to_vec()[:2] for tag in event.tags()]
            addressing = sorted(tag for tag in tags if tag[:1] in (["d"], ["p"]))
            if (
                event.kind().as_u16() == _MEMORY_KIND
                and event.author().to_hex() == self._agent
                and addressing == [["d", self._address], ["p", self._owner.to_hex()]]
                and event.verify()
            ):
                yield event

    def _profile(self, event: Event) -> str | None:
        try:
            match parse_json(self._keys.nip44_decrypt(self._owner, event.content())):
                case {"slug": "core", "profile": str(profile)} if not re.search("[\ud800-\udfff]", profile):
                    return profile
        except (NostrSdkError, ValueError):
            pass
        return None


def _newest_first(event: Event) -> tuple[int, str]:
    return -event.created_at().as_secs(), event.id().to_hex()


def _core_address(secret: str, owner: str) -> str:
    """The `d` tag. It is keyed with NIP-44's conversation key, which nostr-sdk does not hand out."""
    curve = ec.SECP256K1()
    theirs = ec.EllipticCurvePublicKey.from_encoded_point(curve, bytes.fromhex(f"02{owner}"))
    shared = ec.derive_private_key(int(secret, 16), curve).exchange(ec.ECDH(), theirs)
    conversation_key = hmac.digest(b"nip44-v2", shared, "sha256")
    return hmac.digest(conversation_key, b"agent-memory/v1/d-tag\0core", "sha256").hex()


def _attested_owner(tag: str, agent: str) -> str | None:
    """The owner who signed this NIP-OA tag for `agent`."""
    try:
        match parse_json(tag):
            case ["auth", str(owner), str(conditions), str(signature)] if owner != agent:
                digest = hashlib.sha256(f"nostr:agent-auth:{agent}:{conditions}".encode()).hexdigest()
                # nostr-sdk checks a signature only as an event's, against whatever id that event has.
                signed = {"id": digest, "pubkey": owner, "sig": signature}
                carrier = json.dumps(signed | {"created_at": 0, "kind": 0, "tags": [], "content": ""})
                return owner if Event.from_json(carrier).verify_signature() else None
    except (NostrSdkError, ValueError):
        pass
    return None
