"""The variables that lead a command to a replay."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from tracerig.model.tape import Tape

DUMMY_KEY = "tracerig-replay-dummy-key"
# Each with what its SDK expects after the host.
_BASE_URLS = {
    **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE", "DEEPSEEK_API_BASE", "KIMI_BASE_URL"), "/v1"),
    **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_BEDROCK_BASE_URL"), ""),
    **dict.fromkeys(("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "OLLAMA_HOST", "CO_API_URL"), ""),
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "",
}
_CA_FILES = (
    *("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE"),
    *("CODEX_CA_CERTIFICATE", "DENO_CERT"),
)
# By the start of an API's name: the variables to fill, and others that will do in their place.
_KEYS = {
    "openai": (("OPENAI_API_KEY", "CODEX_API_KEY"), ()),
    "anthropic": (("ANTHROPIC_API_KEY",), ("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")),
    "gemini": (("GEMINI_API_KEY",), ("GOOGLE_API_KEY",)),
    "cohere": (("CO_API_KEY",), ()),
    "bedrock": (("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), ("AWS_BEARER_TOKEN_BEDROCK",)),
}
LOOPBACK = ("127.0.0.1", "localhost", "::1")


def pointed_at(
    url: str, ca_file: Path, ca_dir: Path, tape: Tape, env: Mapping[str, str], *, remote: bool
) -> dict[str, str]:
    """`remote` says that the recording has a model on another machine."""
    proxies = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), url) | {
        "no_proxy": ",".join(LOOPBACK)
    }
    ours = {name: url + path for name, path in _BASE_URLS.items()}
    ours |= proxies | {name.upper(): value for name, value in proxies.items()}
    ours |= dict.fromkeys(_CA_FILES, str(ca_file)) | {
        "SSL_CERT_DIR": str(ca_dir),
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    ours["TRACERIG_REPLAY"] = "1"
    if remote:  # it makes some releases of Node print a warning, which a tool's output would then hold
        ours["NODE_USE_ENV_PROXY"] = "1"
    missing = [name for name in _key_names(tape, env) if not env.get(name)]
    return {**env, **dict.fromkeys(missing, DUMMY_KEY), **ours}


def _key_names(tape: Tape, env: Mapping[str, str]) -> Iterable[str]:
    yield from (name for name in tape.key_names if name.isidentifier() and ("KEY" in name or "TOKEN" in name))
    for family in {call.api.partition("-")[0] for call in tape.calls} & _KEYS.keys():
        usual, others = _KEYS[family]
        if not any(env.get(name) or name in tape.key_names for name in others):
            yield from usual
