"""Generates a scene with an LLM: requests JSON, checks the scene, and requests repairs."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial
from string import Template

from pydantic import ValidationError

from voice_tutor.authoring.draft_check import CheckedDraft, check_draft
from voice_tutor.authoring.draft_format import GeneratedScene, build_scene_schema
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.domain.learner_profile import Level
from voice_tutor.errors import UserError
from voice_tutor.inference.scheduler import Priority, get_scheduler
from voice_tutor.llm import response_parser
from voice_tutor.llm.client import LlmClient
from voice_tutor.llm.errors import LlmError
from voice_tutor.llm.prompts import Message
from voice_tutor.llm.router import request_completion
from voice_tutor.nlp.text_models import TextModels

MAX_ATTEMPTS = 3
REQUEST_TIMEOUT_S = 300
MAX_TOKENS = 6000
MAX_REPAIR_MESSAGES = 20


def build_draft_messages(description: str, level: Level, step_count: str) -> list[Message]:
    """`description` is a JSON value of the user message, and never part of the system prompt."""
    system_prompt = Template(load_prompt_file("drafting")["draft"]).substitute(level=level, step_count=step_count)
    return [
        {"role": "system", "content": system_prompt},
        {"role": "user", "content": json.dumps({"about": description}, ensure_ascii=False)},
    ]


async def request_draft(
    request_json: Callable[[list[Message]], Awaitable[str]],
    first_messages: list[Message],
    check_scene: Callable[[GeneratedScene], CheckedDraft],
) -> CheckedDraft | None:
    """Return the draft with the fewest diagnostics, or None if no reply was a scene.

    An error of `request_json` is raised only if there is no draft yet.
    """
    prompts, messages = load_prompt_file("drafting"), first_messages
    drafts: list[CheckedDraft] = []
    for _ in range(MAX_ATTEMPTS):
        try:
            reply = await request_json(messages)
        except LlmError, TimeoutError:
            if drafts:
                break
            raise
        try:
            scene = GeneratedScene.model_validate_json(response_parser.extract_json(reply))
        except ValidationError:
            diagnostics = [prompts["unreadable"]]
        else:
            drafts.append(await get_scheduler().run_job(Priority.VERIFICATION, partial(check_scene, scene)))
            if not (diagnostics := drafts[-1].diagnostics):
                break
        # Only the latest attempt is sent back, which bounds the context.
        repair_prompt = prompts["mend"] + "\n".join(diagnostics[:MAX_REPAIR_MESSAGES])
        messages = [
            *first_messages,
            {"role": "assistant", "content": reply},
            {"role": "user", "content": repair_prompt},
        ]
    return min(drafts, key=lambda draft: len(draft.diagnostics), default=None)


async def generate_scene(client: LlmClient, topic: str, models: TextModels) -> str:
    """Return the TOML text of a scene for a teacher to edit, which may still fail the scene check."""

    async def request_json(messages: list[Message]) -> str:
        async with asyncio.timeout(REQUEST_TIMEOUT_S):
            return await request_completion(client, messages, build_scene_schema(), MAX_TOKENS)

    try:
        async with aclosing(client):
            messages = build_draft_messages(topic, "A2", "8 to 10")
            draft = await request_draft(request_json, messages, partial(check_draft, models=models))
    except (LlmError, TimeoutError) as error:
        hint = getattr(error, "hint", "") or "Try again."
        raise UserError(f"{client.description} {str(error) or 'took too long'}.\n{hint}") from error
    if not draft:
        raise UserError(f"{client.description} sent no scene.\nTry again, or use a larger model.")
    return draft.toml_text
