"""Drafts a scene for a learner's own situation, within that learner's LLM quota, and stores it for them."""

import asyncio
import re
import uuid
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from voice_tutor.authoring.draft_check import CheckedDraft, check_draft
from voice_tutor.authoring.draft_format import GeneratedScene, build_scene_schema
from voice_tutor.authoring.draft_moderation import DraftModerator
from voice_tutor.content.encoding import strip_invisible
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.errors import UserError
from voice_tutor.inference.scheduler import Priority, get_scheduler
from voice_tutor.llm.completion import Completion
from voice_tutor.llm.errors import LlmError
from voice_tutor.llm.prompts import Message
from voice_tutor.llm.redaction import redact_personal_data
from voice_tutor.llm.response_parser import strip_reasoning
from voice_tutor.nlp.text.lexicon import extract_content_words
from voice_tutor.session.factory import SessionFactory
from voice_tutor.session.learner_scenes import DRAFT_ID_PREFIX
from voice_tutor.storage import drafted_scenes
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.llm_calls import LlmCallRepository

if TYPE_CHECKING:
    from voice_tutor.llm.client import LlmClient
    from voice_tutor.llm.router import LlmRouter

MAX_DESCRIPTION_LENGTH = 300
MAX_ID_WORDS = 3
STALL_TIMEOUT_S = 45  # without a chunk; long enough to load a model
TOTAL_TIMEOUT_S = 300

FailureReason = Literal["no_model", "blocked", "quota", "failed"]


class DraftError(Exception):
    """No scene was drafted. The message is for the server's owner, and may be empty."""

    def __init__(self, reason: FailureReason, message: str = "") -> None:
        super().__init__(message)
        self.reason = reason


def normalize_description(text: str) -> str:
    """Return `text` on one line. Raise `UserError` if it has no letter or is too long."""
    description = "".join(filter(str.isprintable, " ".join(strip_invisible(text).split())))
    if len(description) > MAX_DESCRIPTION_LENGTH or not any(map(str.isalpha, description)):
        raise UserError(f"Describe the situation in words, with up to {MAX_DESCRIPTION_LENGTH} characters.")
    return description


async def draft_learner_scene(factory: SessionFactory, learner: Learner, description: str) -> str:
    """Return the id of a new scene of `learner` that has passed every check, or raise `DraftError`."""
    if not (llm := factory.llm):
        raise DraftError("no_model")
    from voice_tutor.llm.request_runner import QuotaExceededError

    scheduler = get_scheduler()
    moderator = await scheduler.run_job(Priority.PLAYBACK, lambda: DraftModerator(factory.models))
    if await scheduler.run_job(Priority.PLAYBACK, lambda: moderator.is_blocked_description(description)):
        raise DraftError("blocked")

    def check_scene(scene: GeneratedScene) -> CheckedDraft:
        moderator.remove_unsafe_examples(scene)
        draft = check_draft(scene, factory.models)
        return replace(draft, diagnostics=moderator.find_diagnostics(draft.scene) + draft.diagnostics)

    if not (shared_client := llm.select_client(prefer_strong=True)):
        raise DraftError("failed", f"{llm.chat_client.description} has failed repeatedly, and is not being called.")
    call_repository = LlmCallRepository(factory.store, learner, factory.clock)
    try:
        async with asyncio.timeout(TOTAL_TIMEOUT_S), aclosing(shared_client.copy_with_new_connections()) as client:
            draft = await _request_draft(llm, client, call_repository, learner, description, check_scene)
    except QuotaExceededError as error:
        raise DraftError("quota") from error
    except (LlmError, TimeoutError) as error:
        message = f"{shared_client.description} {str(error) or 'took too long'}.\n{getattr(error, 'hint', '')}"
        raise DraftError("failed", message.strip()) from error
    if not draft or draft.diagnostics:
        raise DraftError("failed", f"{shared_client.description} wrote no scene that passes the scene check.")
    id_stem, reserved_ids = _build_id_stem(draft.scene.title), factory.catalog.scene_ids
    return await factory.store.write(drafted_scenes.save_draft, learner, id_stem, draft.toml_text, reserved_ids)


async def _request_draft(
    llm: LlmRouter,
    client: LlmClient,
    call_repository: LlmCallRepository,
    learner: Learner,
    description: str,
    check_scene: Callable[[GeneratedScene], CheckedDraft],
) -> CheckedDraft | None:
    # These modules import `openai`, which must not load unless an LLM is configured.
    from voice_tutor.authoring import scene_generator
    from voice_tutor.llm.request_runner import RequestRunner

    labels = {
        "purpose": "draft",
        "turn": uuid.uuid4().hex[:8],
        "prompt_version": load_prompt_file("drafting")["version"],
    }
    config = llm.config.model_copy(update={"reply_tokens": scene_generator.MAX_TOKENS})
    runner, get_time_s = RequestRunner(client, config, call_repository, labels), asyncio.get_running_loop().time

    async def request_json(messages: list[Message]) -> str:
        completions: list[Completion] = []
        async with asyncio.timeout(STALL_TIMEOUT_S) as stall_timeout:

            def on_text(_: Completion) -> None:
                if not stall_timeout.expired():
                    stall_timeout.reschedule(get_time_s() + STALL_TIMEOUT_S)

            await runner.request_reply(
                [messages], build_scene_schema(), None, completions.append, lambda delay_s: delay_s < 1, on_text
            )
        return strip_reasoning(completions[0].text)

    messages = scene_generator.build_draft_messages(redact_personal_data(description), learner.profile.level, "6 to 8")
    return await scene_generator.request_draft(request_json, messages, check_scene)


def _build_id_stem(title: str) -> str:
    """The tutor speaks a scene's id as its name, so the id consists of the content words of `title`."""
    words = [word for word in re.findall("[a-z]{2,15}", title.lower()) if extract_content_words(word)]
    return DRAFT_ID_PREFIX + ("_".join(words[:MAX_ID_WORDS]) or "scene")
