"""OpenAI's Realtime API. Its replies are made of the same items as those of Responses."""

import re

from tracerig.recorder.decode.apis.openai_responses import OpenAiResponses
from tracerig.recorder.decode.jsonvalue import Object, as_object


class OpenAiRealtime(OpenAiResponses):
    api = "openai-realtime"
    path = re.compile(r"/realtime$")
    stored_path = None

    @staticmethod
    def is_request(body: Object) -> bool:
        """It has only a WebSocket."""
        return False

    def read_event(self, event: Object) -> None:
        if event.get("type") != "response.done":
            super().read_event(event)
            return
        response = as_object(event.get("response"))
        details, counts = as_object(response.get("status_details")), as_object(response.get("usage"))
        usage = counts | {"input_tokens_details": counts.get("input_token_details")}
        respelt = {"incomplete_details": details, "error": details.get("error"), "usage": usage}
        super().read_event({"type": "response.completed", "response": response | respelt})
