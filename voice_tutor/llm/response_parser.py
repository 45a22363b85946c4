"""Parses partial and complete LLM replies, and defines their JSON schemas."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, Field, StrictBool, ValidationError
from pydantic_core import from_json

from voice_tutor.domain.dialogue_acts import ActType
from voice_tutor.domain.events import Action, LlmAnalysis
from voice_tutor.domain.grammar_errors import ErrorType
from voice_tutor.domain.scene import split_sentences
from voice_tutor.domain.talk import GeneratedTurn
from voice_tutor.llm.errors import LlmError

MAX_REPLY_WORDS = 120
MAX_ACTS = 4
INTENTS = ("answer", "side_question", "off_topic")
SPEAKER_LABEL_PATTERN = re.compile(r"(?:^|\n|[.!?] )\W*[A-Z][\w-]+\W*: ")


def build_object_schema(**properties: Any) -> dict[str, Any]:
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return schema | {"required": list(properties)}


def _build_enum_schema(*choices: str) -> dict[str, Any]:
    return {"type": "string", "enum": list(choices)}


STRING_SCHEMA = {"type": "string"}
_ERROR_SCHEMA = build_object_schema(
    type=_build_enum_schema(*get_args(ErrorType)), wrong=STRING_SCHEMA, right=STRING_SCHEMA
)
_ACT_SCHEMA = build_object_schema(act=_build_enum_schema(*get_args(ActType)), words=STRING_SCHEMA)
# The analysis precedes `coach_reply`, so that the dialogue policy can reject a reply before TTS.
TURN_SCHEMA = build_object_schema(
    student_analysis=build_object_schema(
        intent=_build_enum_schema(*INTENTS),
        acts={"type": "array", "items": _ACT_SCHEMA, "maxItems": MAX_ACTS},
        score={"type": "integer"},
        errors={"type": "array", "items": _ERROR_SCHEMA, "maxItems": 3},
    ),
    teaching_action=_build_enum_schema("continue", "correct", "model"),
    scene_completed={"type": "boolean"},
    coach_reply=STRING_SCHEMA,
)
SUMMARY_SCHEMA = build_object_schema(advice=STRING_SCHEMA)


class _AnalysisPayload(BaseModel):
    score: Annotated[float, Field(ge=0, le=100)]
    errors: list[Any] = []
    acts: list[Any] = []
    intent: Literal["answer", "side_question", "off_topic"] | None = None


class _TurnPayload(BaseModel):
    student_analysis: _AnalysisPayload | None = None
    teaching_action: Action | None = None
    scene_completed: StrictBool | None = None
    coach_reply: str | None = None


@dataclass(frozen=True)
class ParsedReply:
    """A parsed LLM reply. A plain-text reply sets only `sentences`."""

    llm_analysis: LlmAnalysis | None = None
    action: Action | None = None
    is_scene_completed: bool = False
    sentences: list[str] = field(default_factory=list)  # complete sentences only
    talk: GeneratedTurn | None = None  # in a free conversation, which sets nothing else


@dataclass(frozen=True)
class ReplyFormat:
    schema: dict[str, Any]
    parse_partial: Callable[[str], ParsedReply]
    parse_complete: Callable[[str, str], ParsedReply]  # takes the text and the finish reason


def strip_reasoning(text: str) -> str:
    """Remove <think> reasoning, whose opening tag may have been part of the prompt."""
    return re.split(r"<think(?:ing)?>", re.split(r"</think(?:ing)?>", text)[-1])[0].strip()


def extract_json(text: str) -> str:
    """Return `text` from its first "{", without reasoning, a trailing code fence or commentary."""
    text = strip_reasoning(text)
    json_text = text[text.index("{") :] if "{" in text else ""
    return re.sub(r"(?<=\})\s*(```[^{}]*|\n[^{}\",]*)$", "", json_text)


def normalize_typography(text: str) -> str:
    """Replace curly quotes with straight ones and collapse whitespace."""
    return " ".join(text.translate(str.maketrans("’“”", '\'""')).split())


def parse_partial_reply(text: str) -> ParsedReply:
    """Parse the complete fields and sentences of a JSON prefix. Plain text gives an empty reply."""
    json_text = extract_json(text)
    try:
        partial_fields = from_json(json_text, allow_partial="trailing-strings")
        complete_fields = from_json(json_text, allow_partial=True)
        if "student_analysis" not in list(partial_fields)[:-1]:
            return ParsedReply()
        payload = _TurnPayload.model_validate(complete_fields | {"coach_reply": partial_fields.get("coach_reply")})
    except ValueError:
        return ParsedReply()
    if "coach_reply" in complete_fields:
        return _build_reply(payload, split_reply_sentences(payload.coach_reply or ""))
    return _build_reply(payload, _split_sentences(payload.coach_reply or "")[:-1])


def parse_json(text: str, finish_reason: str) -> Any:
    """Return the JSON object in the complete reply `text`, or None if it is prose. Raise `LlmError` if it is broken."""
    if not (content := strip_reasoning(text)):
        raise LlmError("transient", "sent an empty reply")
    try:
        data = from_json(extract_json(content)) if "{" in content else None
    except ValueError as error:
        raise LlmError("reply" if finish_reason else "transient", "sent broken JSON") from error
    if data is None and finish_reason != "stop":
        raise LlmError("reply" if finish_reason else "transient", "broke off")
    return data


def parse_complete_reply(text: str, finish_reason: str) -> ParsedReply:
    if (data := parse_json(text, finish_reason)) is None:
        return ParsedReply(sentences=_split_sentences(strip_reasoning(text).strip('"')))
    try:
        payload = _TurnPayload.model_validate(data)
    except ValidationError as error:
        raise LlmError("reply", "sent JSON of another shape") from error
    if None in dict(payload).values():
        raise LlmError("reply", "left a key out")
    return _build_reply(payload, split_reply_sentences(payload.coach_reply or ""))


def split_reply_sentences(text: str) -> list[str]:
    """Split the complete reply `text`, which may lack its final period."""
    return _split_sentences(re.sub(r"(?<=\w)\s*$", ".", text))


def _strip_speaker_label(raw_text: str) -> str:
    """Strip a leading "Name:". Raise `LlmError` on another: small models write both speakers."""
    label_match = SPEAKER_LABEL_PATTERN.match(raw_text)
    text = raw_text[label_match.end() :] if label_match else raw_text
    if SPEAKER_LABEL_PATTERN.search(text):
        raise LlmError("reply", "wrote more than one turn")
    return text


def _split_sentences(text: str) -> list[str]:
    text = _strip_speaker_label(text)
    if len(text.split()) > MAX_REPLY_WORDS:
        raise LlmError("reply", f"wrote over {MAX_REPLY_WORDS} words")
    text = re.sub(r"\*\*|[\u2600-\u27bf\ufe0f\U0001f300-\U0001faff]", "", text)  # bold and emoji
    return list(dict.fromkeys(split_sentences(normalize_typography(text))))


def _build_reply(payload: _TurnPayload, sentences: list[str]) -> ParsedReply:
    analysis = payload.student_analysis
    if analysis is None:
        return ParsedReply()
    errors = [
        (error["type"], error["wrong"], error["right"])
        for error in analysis.errors
        if isinstance(error, dict)
        and error.get("type") in get_args(ErrorType)
        and all(isinstance(error.get(key), str) for key in ("wrong", "right"))
    ]
    acts = [
        (act["act"], normalize_typography(act["words"]))
        for act in analysis.acts[:MAX_ACTS]
        if isinstance(act, dict) and act.get("act") in get_args(ActType) and isinstance(act.get("words"), str)
    ]
    llm_analysis = LlmAnalysis(round(analysis.score), errors, analysis.intent, acts)
    return ParsedReply(llm_analysis, payload.teaching_action, bool(payload.scene_completed), sentences)


ROLE_PLAY_FORMAT = ReplyFormat(TURN_SCHEMA, parse_partial_reply, parse_complete_reply)
