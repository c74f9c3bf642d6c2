"""Two turns through the official OpenAI SDK: the first reply comes whole, and the second is streamed."""

import argparse
import os

from openai import OpenAI
from openai.types.chat import ChatCompletionMessageParam


def converse(url: str, model: str, prompt: str) -> None:
    messages: list[ChatCompletionMessageParam] = [{"role": "user", "content": prompt}]
    with OpenAI(base_url=url, max_retries=0) as client:
        first = client.chat.completions.create(model=model, messages=messages).choices[0].message.content
        print(first)
        messages += [{"role": "assistant", "content": first}, {"role": "user", "content": "Go on."}]
        stream = client.chat.completions.create(
            model=model, messages=messages, stream=True, stream_options={"include_usage": True}
        )
        print("".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--url", "--model", "--prompt"):
        parser.add_argument(option, required=True)
    print(f"pid={os.getpid()}", flush=True)
    converse(**vars(parser.parse_args()))
