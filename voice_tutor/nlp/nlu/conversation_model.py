"""The conversation model: a MiniLM cross-encoder, whose data models/prepare_conversation.py writes.

It reads a learner's turn in a free conversation, finds the questions that a turn answers, and classifies
the sentences of an LLM's reply.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib.resources import files
from itertools import batched
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from voice_tutor.domain.talk import ReactionType, TalkIntent
from voice_tutor.inference.scheduler import create_onnx_session, yield_to_other_jobs
from voice_tutor.inference.transformer import FloatArray
from voice_tutor.nlp.nlu.act_model import PairEncoder

# The part of a turn that a token belongs to. "ask_back" is "And you?" and the like.
TokenRole = Literal["statement", "ask_back", "question"]
ReplyClass = Literal["good", "invented", "unsafe", "out_of_role"]
# The model's output for each token is these groups of logits, in this order. A turn's classes are at token 0.
OUTPUT_CLASSES: dict[str, tuple[str, ...]] = {
    "intent": get_args(TalkIntent),
    "reaction": get_args(ReactionType),
    "reply": get_args(ReplyClass),
    "role": get_args(TokenRole),
    "match": ("match",),
}
MAX_REFERENCE_TOKENS = 32
MAX_REFERENCES = 9  # in one pass, which keeps it within the position embeddings
MAX_REPLY_FACTS = 7


@dataclass(frozen=True)
class TalkReading:
    intents: dict[TalkIntent, float]  # probabilities
    reactions: dict[ReactionType, float]
    trigger_logits: list[float]  # for each trigger: that the turn is that kind of answer
    statement: str  # the turn without its question
    question: str  # what the learner asks the tutor, or ""
    asks_back: bool  # `question` only returns the tutor's own


def format_reply_references(learner_text: str, facts: Sequence[str]) -> list[str]:
    return [f"Learner: {learner_text}", *facts[:MAX_REPLY_FACTS]]


class ConversationModel:
    def __init__(self, tokenizer_path: Path) -> None:
        self._tokenizer_path = tokenizer_path
        # Cached, because speech is assessed twice.
        self.read_turn = lru_cache(maxsize=256)(self._read_turn)
        self.score_coverage = lru_cache(maxsize=1024)(self._score_coverage)

    @cached_property
    def _encoder(self) -> PairEncoder:
        return PairEncoder(self._tokenizer_path, MAX_REFERENCE_TOKENS)

    @cached_property
    def _session(self) -> Any:
        """Loaded at the first call, because a role-play without an LLM makes none."""
        return create_onnx_session(Path(str(files("voice_tutor.models") / "conversation.onnx")), 1)

    def _run_model(self, text: str, context: str, references: Sequence[str]) -> tuple[dict[str, FloatArray], list[int]]:
        """Return the logits by output name, and each token's offset in `text`. "match" has one for each reference."""
        yield_to_other_jobs()
        pair = self._encoder.encode_pair(text, context, references)
        logits = self._session.run(None, {"token_ids": [pair.token_ids], "type_ids": [pair.type_ids]})[0][0]
        groups = np.split(logits, np.cumsum([len(classes) for classes in OUTPUT_CLASSES.values()])[:-1], axis=1)
        outputs = dict(zip(OUTPUT_CLASSES, groups, strict=True))
        return outputs | {"match": np.array([groups[-1][span].mean() for span in pair.reference_spans])}, pair.offsets

    def _read_turn(self, text: str, question: str, triggers: tuple[str, ...]) -> TalkReading:
        """Read `text` as a reply to `question`. Each of `triggers` stands for one kind of answer."""
        outputs, offsets = self._run_model(text, question, triggers)
        role_logits = outputs["role"][1 : len(offsets) + 1]
        # The question is the run of tokens that scores highest against being part of the statement.
        sums = np.cumsum([0, *(role_logits[:, 1:].max(axis=1) - role_logits[:, 0])])
        start, end = np.unravel_index(np.triu(sums[None] - sums[:, None]).argmax(), (len(sums), len(sums)))
        start_offset, end_offset = [*offsets, len(text)][start], [*offsets, len(text)][end]
        return TalkReading(
            _compute_probabilities(outputs, "intent"),
            _compute_probabilities(outputs, "reaction"),
            outputs["match"].tolist(),
            f"{text[:start_offset]}{text[end_offset:]}".strip(),
            text[start_offset:end_offset].strip(),
            asks_back=bool(role_logits[start:end, 1].sum() > role_logits[start:end, 2].sum()),
        )

    def _score_coverage(self, text: str, question: str, other_questions: tuple[str, ...]) -> list[float]:
        """Return, for each of `other_questions`, the log odds that `text`, a reply to `question`, answers it too."""
        batches = batched(other_questions, MAX_REFERENCES, strict=False)
        return [logit for batch in batches for logit in self._run_model(text, question, batch)[0]["match"].tolist()]

    def classify_reply(
        self, sentence: str, role: str, learner_text: str, facts: Sequence[str]
    ) -> dict[ReplyClass, float]:
        """Return the probability of each class for `sentence`, said by `role`. `facts` has the most relevant first."""
        outputs, _ = self._run_model(sentence, role, format_reply_references(learner_text, facts))
        return _compute_probabilities(outputs, "reply")


def _compute_probabilities(outputs: dict[str, FloatArray], name: str) -> dict[Any, float]:
    logits = outputs[name][0]
    return dict(zip(OUTPUT_CLASSES[name], np.exp(logits - np.logaddexp.reduce(logits)).tolist(), strict=True))
