"""Builds the LLM's messages for a turn of a free conversation, and parses its reply."""

from string import Template

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from voice_tutor.dialogue.state import DialogueState, get_review_types
from voice_tutor.domain.lesson import LessonDefinition, format_error_types
from voice_tutor.domain.talk import GeneratedTurn
from voice_tutor.llm import response_parser
from voice_tutor.llm.errors import LlmError
from voice_tutor.llm.prompts import Message, PromptTemplates, build_contexts, build_user_message
from voice_tutor.llm.redaction import REDACTION_MARKER
from voice_tutor.llm.response_parser import STRING_SCHEMA, ParsedReply, ReplyFormat, build_object_schema

MAX_FACTS_PER_TURN = 2


class _TalkPayload(BaseModel):
    reply: str
    question: str
    example: str | None = None
    more_natural: str | None = None
    facts: list[str] | None = None


def build_talk_contexts(
    prompts: PromptTemplates, lesson: LessonDefinition, state: DialogueState, turn_fields: dict[str, object]
) -> list[list[Message]]:
    """Return alternative message lists, longest first. `turn_fields` go into the last message."""
    review_types = sorted(get_review_types(lesson, state))
    system_prompt = Template(prompts.talk).substitute(level=lesson.profile.level)
    if review_types:
        types = format_error_types(lesson.phrases, review_types)
        system_prompt += Template(prompts.talk_reminder).substitute(types=types)
    return build_contexts(system_prompt, state, build_user_message(turn_fields), "reply")


def _parse_fields(fields: object) -> ParsedReply:
    payload = _TalkPayload.model_validate(fields)
    question, example, more_natural, *facts = (
        "" if REDACTION_MARKER in (text or "") else response_parser.normalize_typography(text or "")
        for text in (payload.question, payload.example, payload.more_natural, *(payload.facts or []))
    )
    sentences = response_parser.split_reply_sentences(payload.reply)
    return ParsedReply(talk=GeneratedTurn(sentences, question, example, more_natural, facts[:MAX_FACTS_PER_TURN]))


def _parse_partial_reply(text: str) -> ParsedReply:
    """Parse the complete fields of a JSON prefix, so that a reply and a question that meet the deadline are used."""
    try:
        return _parse_fields(from_json(response_parser.extract_json(text), allow_partial=True))
    except ValueError:
        return ParsedReply()


def _parse_complete_reply(text: str, finish_reason: str) -> ParsedReply:
    try:
        return _parse_fields(response_parser.parse_json(text, finish_reason))
    except ValidationError as error:
        raise LlmError("reply", "sent a reply of another shape") from error


TALK_FORMAT = ReplyFormat(
    build_object_schema(
        reply=STRING_SCHEMA,
        question=STRING_SCHEMA,
        example=STRING_SCHEMA,
        more_natural=STRING_SCHEMA,
        facts={"type": "array", "items": STRING_SCHEMA, "maxItems": MAX_FACTS_PER_TURN},
    ),
    _parse_partial_reply,
    _parse_complete_reply,
)
