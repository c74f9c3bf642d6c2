"""One turn of a native AgentScope 2 agent on an OpenAI-compatible API."""

import argparse
import asyncio
import os

from agentscope.agent import Agent
from agentscope.credential import OpenAICredential
from agentscope.message import UserMsg
from agentscope.model import OpenAIChatModel


async def converse(url: str, model: str, prompt: str) -> str:
    credential = OpenAICredential(api_key=os.environ["OPENAI_API_KEY"], base_url=url)
    agent = Agent(
        name="assistant",
        system_prompt="Answer in one line.",
        model=OpenAIChatModel(credential=credential, model=model, max_retries=0),
    )
    reply = await agent.reply(UserMsg(name="user", content=prompt))
    return str(reply.get_text_content())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option in ("--url", "--model", "--prompt"):
        parser.add_argument(option, required=True)
    print(f"pid={os.getpid()}", flush=True)
    print(asyncio.run(converse(**vars(parser.parse_args()))))
