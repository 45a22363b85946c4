"""Replays a recorded, model-written scene draft from the mock LLM server."""

import json
from pathlib import Path

RECORDING = json.loads(Path(__file__).with_name("recorded_draft.json").read_text("utf-8"))
DESCRIPTION, SCENE_ID = RECORDING["about"], "my_calling_landlord"


def make_draft_handler(*drafts):
    """Return a handler that replies to drafting requests with `drafts`, repeating the last, and fails turns."""
    remaining_drafts = list(drafts or [RECORDING["reply"]])

    def handle_request(request):
        if "spoken role-play" not in request.body["messages"][0]["content"]:
            return request.send_api_error(429, "Slow down", retry_after="600")
        draft = remaining_drafts.pop(0) if remaining_drafts[1:] else remaining_drafts[0]
        return request.stream_completion(json.dumps(draft))

    return handle_request
