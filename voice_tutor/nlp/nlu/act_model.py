"""The dialogue act model: a MiniLM cross-encoder, trained by models/train_cross_encoder.py.

Given the tutor's line, it splits a learner's turn into segments and tags each with an act. In the same pass, it
scores the turn against one reference sentence for each of the step's answers.
Given a scripted reply instead, it predicts whether that reply answers the learner's question.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from itertools import groupby, pairwise
from pathlib import Path
from typing import get_args

import numpy as np

from voice_tutor.domain.dialogue_acts import ActType, StatementType, WordRequestType
from voice_tutor.domain.grammar_errors import is_question
from voice_tutor.domain.scene import Scene, Sentiment, Step, TemplateValues, render_template, split_sentences
from voice_tutor.inference.scheduler import create_onnx_session, yield_to_other_jobs
from voice_tutor.inference.transformer import FloatArray
from voice_tutor.nlp.text.normalization import CHINESE_PATTERN
from voice_tutor.nlp.text.sentences import Sentence, parse_sentences

ACT_TYPES: tuple[ActType, ...] = tuple(sorted(get_args(ActType)))
SENTIMENTS: tuple[Sentiment | None, ...] = (None, "positive", "negative")
# The model's output for each token is these logits or groups of logits, in this order.
OUTPUT_SIZES = {"act": len(ACT_TYPES), "sentiment": len(SENTIMENTS), "start": 1, "excluded": 1, "topic": 1, "match": 1}
START_OUTPUT, EXCLUDED_OUTPUT, TOPIC_OUTPUT, MATCH_OUTPUT = range(-4, 0)
UNASKED_CONTEXT = "Not asked."
MAX_CONTEXT_TOKENS = 40
MAX_REFERENCE_TOKENS = 14
MAX_REFERENCES = 20  # in one pass, which keeps it within the position embeddings
MAX_TOKENS = 160
EXCLUDED_MIN_LOGIT = 1.5
SENTIMENT_MIN_PROBABILITY = 0.65
OFF_SCENE_MIN_PROBABILITY = 0.8  # a relevant turn that gets a reference answer is the worse error


@dataclass(frozen=True)
class Segment:
    """A sentence or clause that performs one act."""

    text: str
    type: ActType
    answer_probability: float
    sentiment: Sentiment | None
    excluded_phrases: tuple[str, ...]  # the values that it rejects, or names only in passing
    topics: tuple[str, ...]  # the phrases that it asks about
    word_request_probability: float = 0.0  # of any `WordRequestType`


@dataclass(frozen=True)
class TurnReading:
    segments: list[Segment]  # adjacent statements of one type are one segment
    answer_logits: list[float]  # for each reference: that the turn is that kind of answer


@dataclass(frozen=True)
class EncodedPair:
    token_ids: list[int]
    type_ids: list[int]
    offsets: list[int]  # in the text, of each of its tokens
    reference_spans: list[slice]  # the tokens of each reference, with the separator after it


class PairEncoder:
    """Tokenizes a learner's text with its context, for training and for inference."""

    def __init__(self, tokenizer_path: Path, max_reference_tokens: int = MAX_REFERENCE_TOKENS) -> None:
        from tokenizers import Tokenizer

        self._max_reference_tokens = max_reference_tokens
        self._tokenizer = Tokenizer.from_file(str(tokenizer_path))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._encode_context = lru_cache(maxsize=4096)(lambda text: self._tokenizer.encode(text).ids[1:])

    def encode_pair(self, text: str, context: str, references: Sequence[str] = ()) -> EncodedPair:
        # The vocabulary lacks most Chinese characters, so one token stands for any run of them.
        encoding = self._tokenizer.encode(CHINESE_PATTERN.sub(lambda match: "中".ljust(len(match[0])), text))
        token_ids, reference_spans = encoding.ids + self._encode_context(context)[-MAX_CONTEXT_TOKENS:], []
        for reference in references:
            start = len(token_ids)
            token_ids += self._encode_context(reference)[-self._max_reference_tokens :]
            reference_spans.append(slice(start, len(token_ids)))
        type_ids = [int(index >= len(encoding.ids)) for index in range(len(token_ids))]
        return EncodedPair(token_ids, type_ids, [start for start, _ in encoding.offsets[1:-1]], reference_spans)


def format_context(scene: Scene, step: Step, question: str, values: TemplateValues) -> str:
    """Return the role and the end of `question`, which asks `step`, followed by a goal that is spoken."""
    tutor_line = f"{question} {render_template(step.goal.en, values)}" if step.learner_leads else question
    return f"{scene.role}: {' '.join(split_sentences(tutor_line)[-2:])}"


def list_references(scene: Scene, step: Step) -> tuple[str, ...]:
    """Return one sentence for each answer of `step`."""
    return tuple(next(iter(scene.get_correct_answers(answer)), answer.means or "") for answer in step.answers)


class DialogueActModel:
    def __init__(self, tokenizer_path: Path) -> None:
        self._encoder = PairEncoder(tokenizer_path)
        self._session = create_onnx_session(Path(str(files("voice_tutor.models") / "dialogue_acts.onnx")), 1)
        # Cached, because speech is assessed twice, and learners in a class often give the same answers.
        self.read_turn = lru_cache(maxsize=1024)(self._read_turn)
        self.compute_reply_logit = lru_cache(maxsize=1024)(self._compute_reply_logit)

    def _run_model(self, pair: EncodedPair) -> FloatArray:
        yield_to_other_jobs()
        logits: FloatArray = self._session.run(None, {"token_ids": [pair.token_ids], "type_ids": [pair.type_ids]})[0][0]
        return logits

    def _compute_reply_logit(self, question: str, reply: str) -> float:
        """Return the log odds that `reply` answers `question`."""
        return float(self._run_model(self._encoder.encode_pair(question, reply))[0, MATCH_OUTPUT])

    def _read_turn(self, text: str, context: str, references: tuple[str, ...]) -> TurnReading:
        """`context` is from `format_context`, and `references` are from `list_references`."""
        pair = self._encoder.encode_pair(text, context, references[:MAX_REFERENCES])
        logits = self._run_model(pair)
        answer_logits = [float(logits[span, MATCH_OUTPUT].mean()) for span in pair.reference_spans]
        if references[MAX_REFERENCES:]:
            answer_logits += self._read_turn(text, context, references[MAX_REFERENCES:]).answer_logits
        return TurnReading(_split_segments(text, logits, pair.offsets), answer_logits)


def _split_segments(text: str, token_logits: FloatArray, offsets: list[int]) -> list[Segment]:
    sentences = parse_sentences(text)
    words = tuple(word for sentence in sentences for word in sentence)
    logits = token_logits[np.searchsorted(offsets, [word.start for word in words], "right")]  # of first tokens
    sentence_starts = {sentence[0] for sentence in sentences}
    starts = [index for index, word in enumerate(words) if word in sentence_starts or logits[index, START_OUTPUT] > 0]
    clauses = [words[start:end] for start, end in pairwise([*starts, len(words)])]
    types = [_select_type(logits[start:end]) for start, end in pairwise([*starts, len(words)])]
    starts = [
        start
        for index, start in enumerate(starts)
        if not (index and _continues_segment(clauses[index - 1 : index + 1], types[index - 1], types[index]))
    ]
    return [_build_segment(text, words[start:end], logits[start:end]) for start, end in pairwise([*starts, len(words)])]


def _continues_segment(clauses: list[Sentence], first_type: ActType, second_type: ActType) -> bool:
    """Return whether two `clauses` are one act: statements of one type, or a question with its lead-in or its tag."""
    if first_type in get_args(StatementType):
        return first_type == second_type
    is_open = not re.search("[.?!]", clauses[0][-1].punctuation) and second_type not in get_args(StatementType)
    return is_open and not all(
        is_question(" ".join(word.text for word in clause)) and len(clause) > 2 for clause in clauses
    )


def _compute_softmax(logits: FloatArray) -> list[float]:
    return list(map(float, np.exp(logits - np.logaddexp.reduce(logits))))


def _select_type(word_logits: FloatArray) -> ActType:
    probabilities = dict(zip(ACT_TYPES, _compute_softmax(word_logits[:, : len(ACT_TYPES)].mean(0)), strict=True))
    return (
        "off"
        if probabilities.pop("off") >= OFF_SCENE_MIN_PROBABILITY
        else max(probabilities, key=probabilities.__getitem__)
    )


def _extract_phrases(text: str, words: Sentence, logits: FloatArray) -> tuple[str, ...]:
    """Return each run of `words` that have positive `logits`."""
    runs = [list(run) for is_tagged, run in groupby(range(len(words)), lambda index: logits[index] > 0) if is_tagged]
    return tuple(text[words[run[0]].start : words[run[-1]].end] for run in runs)


def _build_segment(text: str, words: Sentence, logits: FloatArray) -> Segment:
    act_logits, sentiment_logits, *_ = np.split(logits.mean(0), np.cumsum(list(OUTPUT_SIZES.values())))
    act_probabilities, sentiment_probabilities = _compute_softmax(act_logits), _compute_softmax(sentiment_logits)
    is_polar = max(sentiment_probabilities) >= SENTIMENT_MIN_PROBABILITY
    start, end = words[0].start, words[-1].end
    punctuation = re.sub(r"[^.?!,]", "", words[-1].punctuation)
    return Segment(
        text[start:end] + punctuation,
        _select_type(logits),
        act_probabilities[ACT_TYPES.index("answer")],
        SENTIMENTS[sentiment_logits.argmax()] if is_polar else None,
        _extract_phrases(text, words, logits[:, EXCLUDED_OUTPUT] - EXCLUDED_MIN_LOGIT),
        _extract_phrases(text, words, logits[:, TOPIC_OUTPUT]),
        sum(act_probabilities[ACT_TYPES.index(act_type)] for act_type in get_args(WordRequestType)),
    )
