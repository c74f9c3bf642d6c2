"""The embeddings of two texts through the official OpenAI SDK, in base64 and then as numbers."""

import argparse
import math
import os

from openai import OpenAI


def embed(url: str, model: str, prompt: str) -> None:
    with OpenAI(base_url=url, max_retries=0) as client:
        packed = client.embeddings.create(model=model, input=[prompt, "Another text."]).data[0].embedding
        plain = client.embeddings.create(model=model, input=prompt, encoding_format="float").data[0].embedding
    if math.dist(packed, plain) > 1e-5:
        raise SystemExit("one text has two vectors")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--url", "--model", "--prompt"):
        parser.add_argument(option, required=True)
    print(f"pid={os.getpid()}", flush=True)
    embed(**vars(parser.parse_args()))
