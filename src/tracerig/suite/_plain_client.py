"""A bystander for workloads that are slow to start: one Chat Completions call, from the standard library."""

import http.client
import json
import os
import ssl
import sys
import urllib.parse


def main(base_url: str, ca_file: str, model: str, prompt: str) -> None:
    url = urllib.parse.urlsplit(base_url)
    connection = (
        http.client.HTTPSConnection(url.netloc, context=ssl.create_default_context(cafile=ca_file))
        if url.scheme == "https"
        else http.client.HTTPConnection(url.netloc)
    )
    body = {"model": model, "messages": [{"role": "user", "content": prompt}]}
    headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "Content-Type": "application/json"}
    print(f"pid={os.getpid()}", flush=True)
    connection.request("POST", "/v1/chat/completions", json.dumps(body), headers)
    # Any answer will do: the case's faults apply to this client too.
    print(connection.getresponse().status)


if __name__ == "__main__":
    main(*sys.argv[1:])
