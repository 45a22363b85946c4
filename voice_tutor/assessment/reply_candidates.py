"""Lists everything in a scene that may answer a question, with the features that need no cross-encoder."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, cast, get_args

import numpy as np

from voice_tutor.dialogue import world
from voice_tutor.dialogue.state import DialogueState, get_template_values
from voice_tutor.domain.dialogue_acts import ComparisonType, QuestionType
from voice_tutor.domain.grammar_errors import is_question
from voice_tutor.domain.lesson import LessonDefinition, format_list
from voice_tutor.domain.scene import (
    DescriptiveAttribute,
    SlotDefinition,
    TemplateValues,
    filter_renderable,
    list_statements,
    render_template,
)
from voice_tutor.nlp.embedder import Vector
from voice_tutor.nlp.nlu.act_model import Segment
from voice_tutor.nlp.nlu.intent_classifier import IntentMatch
from voice_tutor.nlp.nlu.intent_index import IntentIndex
from voice_tutor.nlp.nlu.slots import find_value_spans
from voice_tutor.nlp.text.lexicon import extract_content_words, get_lemma
from voice_tutor.nlp.text.normalization import normalize_text

CandidateKind = Literal["thing", "group", "total", "aside", "small_talk", "step", "fact"]

# The example question of each attribute, about the things `{}`. The ranker was trained with these.
ATTRIBUTE_QUESTIONS: dict[QuestionType, str] = {
    "price": "How much is {}?",
    "contents": "What is {} like?",
    "time": "What time is {}?",
    "duration": "How long does {} take?",
    "size": "How big or far is {}?",
    "place": "Where is {}?",
    "available": "Do you have {}?",
    "cheaper": "Which is cheaper, {}?",
    "faster": "Which is faster, {}?",
    "difference": "What is the difference between {}?",
}
COMPARISON_TYPES = get_args(ComparisonType)
FEATURE_ACT_TYPES = "question", "request", "available", "personal", "recommend", "bargain", "options", "confirm"
LEARNER_FACT = re.compile(r"(?:In y|Y)ou(?! can pay)")  # tells the learner whom to play, and is not for the role to say
LAST_CLAUSE_BOUNDARY = re.compile(r"[.,;!] (?:so |but |and )?(?=(?:\S+ ){2})")
SLOT_KEY_PREFIX = "details."
MAX_COUNTED_WORDS = 4


@dataclass(frozen=True)
class Question:
    segment: Segment
    state: DialogueState
    lead_in: str = ""  # the statement before `segment`, which may name what it is about

    @property
    def text(self) -> str:
        return f"{self.lead_in} {self.segment.text}".strip()

    @property
    def last_clause(self) -> str:
        return LAST_CLAUSE_BOUNDARY.split(self.segment.text)[-1]


@dataclass(frozen=True)
class ReplyCandidate:
    """A scripted reply, or else the `attribute` of `things`."""

    id: str  # its label in models/scene_questions.txt
    kind: CandidateKind
    examples: Sequence[str]  # normalized questions that it answers
    replies: list[str] = field(default_factory=list)
    attribute: QuestionType | None = None
    things: list[str] = field(default_factory=list)
    slot_name: str = ""  # of a group that is all of a slot's things
    step_match: IntentMatch | None = None  # the step's answer that `replies` belong to
    is_in_focus: bool = False  # it belongs to the open step, or "it" may refer to `things`


@dataclass(frozen=True)
class _IndexedCandidate:
    candidate: ReplyCandidate
    example_embeddings: Vector
    reply_embedding: Vector
    words: frozenset[str]


class CandidateIndex:
    def __init__(self, lesson: LessonDefinition, intent_index: IntentIndex) -> None:
        self._scene, self._phrases, self._index = lesson.scene, lesson.phrases, intent_index
        options = {key: thing.words for key, thing in self._scene.things.items()}
        options |= {f"{SLOT_KEY_PREFIX}{name}": slot.words for name, slot in self._scene.details.items()}
        self._lexicon = SlotDefinition(kind="choice", options=options)
        values = self._scene.get_version(0)
        scripted = list(self._list_scripted_candidates())
        described = [item for item in self._list_described_candidates() if self.render_reply(item, values)]
        candidates = [candidate for candidate, _ in scripted] + described
        replies = [normalize_text(self.render_reply(candidate, values)) for candidate in candidates]
        embeddings = intent_index.embedder.embed_examples([*replies, *(item.examples[0] for item in described)])
        example_embeddings = [rows for _, rows in scripted] + [row[None] for row in embeddings[len(replies) :]]
        self._entries = list(map(self._build_entry, candidates, replies, example_embeddings, embeddings, strict=False))

    def find_things(self, segment: Segment, state: DialogueState) -> list[str]:
        """Return the keys of the things that `segment` names. In a topic, such as "bus stop", only the head counts."""
        keys, values = [], get_template_values(self._scene, state)
        for text in map(normalize_text, segment.topics or [segment.text]):
            spans = find_value_spans(self._lexicon, text, is_requested=False)
            names = [name for _, end, name in spans if end == len(text) or not segment.topics]
            if names and names[-1].startswith(SLOT_KEY_PREFIX):  # as in "the double room", or "the room"
                slot_name = names[-1].removeprefix(SLOT_KEY_PREFIX)
                chosen_key = self._scene.find_thing(slot_name, values.get(slot_name, ""))
                if segment.type in COMPARISON_TYPES or (segment.type == "price" and not chosen_key):
                    slot_keys = world.list_available_things(self._scene, slot_name, values)
                else:
                    slot_keys = [chosen_key] if chosen_key else []
                names = [name for _, _, name in spans if name in self._scene.things] or slot_keys
            keys += [name for name in names if name in self._scene.things]
        return list(dict.fromkeys(keys))

    def render_reply(self, candidate: ReplyCandidate, values: TemplateValues) -> str:
        """Return the first variant of the reply of `candidate`, or "" if it has none."""
        if candidate.attribute and candidate.things:
            statements = world.describe_things(self._scene, candidate.attribute, candidate.things, values)
            return " ".join(
                render_template(self._phrases[f"world_{item.phrase_key}"][0], item.values) for item in statements
            )
        lines = self._phrases["world_total"] if candidate.kind == "total" else candidate.replies
        return render_template("".join((filter_renderable(lines, values) or lines)[:1]), values)

    def embed_question(self, question: Question) -> Vector:
        return self._index.embedder.embed_text(normalize_text(question.last_clause))

    def compute_features(self, question: Question) -> tuple[list[ReplyCandidate], Vector]:
        """Return the candidates for `question`, and one feature row for each."""
        segment, state = question.segment, question.state
        values, named_keys = get_template_values(self._scene, state), self.find_things(segment, state)
        texts = [normalize_text(text) for text in (question.text, question.last_clause)]
        embeddings = np.stack([self._index.embedder.embed_text(text) for text in texts], axis=1)
        word_sets = [_extract_lemmas(text) for text in (*texts, " ".join(segment.topics))]
        mentioned_keys = [name for _, _, name in find_value_spans(self._lexicon, texts[0], is_requested=False)]
        chosen_keys = [self._scene.find_thing(name, values.get(name, "")) for name in self._scene.details]
        candidates, rows = [], []
        for entry in self._entries + self._build_named_group(segment, named_keys, values):
            if not (candidate := self._apply_state(entry.candidate, state, values)):
                continue
            similarities, keys = entry.example_embeddings @ embeddings, set(candidate.things)
            step = candidate.step_match and candidate.step_match.intent.step
            candidates.append(candidate)
            rows.append(
                [
                    *similarities.max(axis=0),
                    *(entry.reply_embedding @ embeddings),
                    *(len(words & entry.words) / max(len(words), 1) for words in word_sets),
                    *(min(len(words - entry.words), MAX_COUNTED_WORDS) for words in word_sets),
                    bool(keys) and keys == set(named_keys),
                    bool(keys & set(named_keys)),
                    bool(keys & set(mentioned_keys)),
                    bool(keys & set(chosen_keys)),
                    candidate.is_in_focus,
                    bool(step and step.learner_leads),
                    candidate.attribute == segment.type,
                    *(candidate.kind == kind for kind in get_args(CandidateKind)),
                ]
            )
        question_row = [
            *(min(len(words), MAX_COUNTED_WORDS) for words in word_sets),
            *(min(len(words - self._vocabulary), MAX_COUNTED_WORDS) for words in word_sets),
            bool(named_keys),
            bool(mentioned_keys),
            segment.type in ATTRIBUTE_QUESTIONS,
            *(segment.type == act_type for act_type in FEATURE_ACT_TYPES),
        ]
        features = np.array(rows, np.float32)
        margins = features[:, :4] - features[:, :4].max(axis=0)  # of each similarity, to the nearest candidate
        return candidates, np.hstack([features, margins, np.tile(question_row, (len(rows), 1))], dtype=np.float32)

    @cached_property
    def _vocabulary(self) -> frozenset[str]:
        return frozenset().union(*(entry.words for entry in self._entries))

    def _build_entry(
        self, candidate: ReplyCandidate, reply: str, example_embeddings: Vector, reply_embedding: Vector
    ) -> _IndexedCandidate:
        names = [word for key in candidate.things for word in self._scene.things[key].words]
        words = _extract_lemmas(" ".join([reply, *candidate.examples, *names]))
        return _IndexedCandidate(candidate, example_embeddings, reply_embedding, words)

    def _list_scripted_candidates(self) -> Iterator[tuple[ReplyCandidate, Vector]]:
        """Yield the replies of the side questions, the small talk and the steps, with their examples' embeddings."""
        for intent_id, intent in enumerate(self._index.intents):
            embeddings, step = self._index.get_example_embeddings(intent_id), intent.step
            if intent.kind in ("aside", "small_talk"):
                number = sum(earlier.kind == intent.kind for earlier in self._index.intents[:intent_id])
                label = f"{'q' if intent.kind == 'aside' else intent.kind}{number}"
                yield ReplyCandidate(label, intent.kind, intent.examples, list(intent.replies)), embeddings
            for answer_index, answer in enumerate(step.answers if step else ()):
                rows = [row for row, index in enumerate(intent.answer_indices) if index == answer_index]
                if step and rows and (step.learner_leads or answer.stay):
                    examples, match = [intent.examples[row] for row in rows], IntentMatch(intent, "", answer_index)
                    label = f"{step.id}:{answer_index}"
                    yield ReplyCandidate(label, "step", examples, answer.reply, step_match=match), embeddings[rows]

    def _list_described_candidates(self) -> Iterator[ReplyCandidate]:
        """Yield the total, the facts, and the attributes of each thing and of each slot's things."""
        yield ReplyCandidate("total", "total", ["how much is that in total"], attribute="total")
        for index, fact in enumerate(self._scene.facts):
            if not LEARNER_FACT.match(fact.en):
                text = f"{fact.en.rstrip('.')}."
                example = normalize_text(render_template(text, self._scene.get_version(0)))
                yield ReplyCandidate(f"f{index}", "fact", [example], [text])
        for key, thing in self._scene.things.items():
            for attribute in ("price", *get_args(DescriptiveAttribute), *["available"] * bool(thing.detail)):
                yield self._describe_things(key, cast("QuestionType", attribute), [key])
        for name in self._scene.details:
            if (keys := [key for key, thing in self._scene.things.items() if thing.detail == name])[1:]:
                for attribute in ("price", "duration", *COMPARISON_TYPES):
                    yield replace(self._describe_things(name, cast("QuestionType", attribute), keys), slot_name=name)

    def _describe_things(self, label: str, attribute: QuestionType, keys: list[str]) -> ReplyCandidate:
        names = format_list([self._scene.things[key].name for key in keys[: world.MAX_LISTED_THINGS]])
        example = normalize_text(ATTRIBUTE_QUESTIONS[attribute].format(names))
        kind: CandidateKind = "group" if keys[1:] else "thing"
        return ReplyCandidate(f"{label}.{attribute}", kind, [example], attribute=attribute, things=keys)

    def _build_named_group(self, segment: Segment, keys: list[str], values: TemplateValues) -> list[_IndexedCandidate]:
        """Return the candidate for a question that names several things, as "How much are A and B?" does."""
        if len(keys) < 2 or segment.type not in ATTRIBUTE_QUESTIONS:
            return []
        candidate, embed_text = self._describe_things("named", segment.type, keys), self._index.embedder.embed_text
        if not (reply := normalize_text(self.render_reply(candidate, values))):
            return []
        return [self._build_entry(candidate, reply, embed_text(candidate.examples[0])[None], embed_text(reply))]

    def _apply_state(
        self, candidate: ReplyCandidate, state: DialogueState, values: TemplateValues
    ) -> ReplyCandidate | None:
        """Return `candidate` as it applies in `state`, or None if it does not."""
        if candidate.kind == "total":
            return candidate if "total" in values else None
        if candidate.slot_name:
            keys = world.list_available_things(self._scene, candidate.slot_name, values)
            is_open = candidate.slot_name == self._scene.get_step(state.step_id).detail
            candidate = replace(candidate, things=keys, is_in_focus=is_open or bool({*keys} & {*state.focused_things}))
            return candidate if self.render_reply(candidate, values) else None
        if not (candidate.step_match and (step := candidate.step_match.intent.step)):
            is_in_focus = {*candidate.things} & {*state.focused_things}
            return replace(candidate, is_in_focus=True) if is_in_focus else candidate
        if step.id == state.step_id:
            return replace(candidate, is_in_focus=True)
        if not (step.is_enabled(values) and any(map(is_question, candidate.examples))):
            return None
        if not step.answers[candidate.step_match.answer_index].stay:
            return candidate
        # A question in the reply belongs to its own step.
        statements = list(filter(None, (" ".join(list_statements(line)) for line in candidate.replies)))
        return replace(candidate, replies=statements, step_match=None) if statements else None


def _extract_lemmas(text: str) -> frozenset[str]:
    return frozenset(map(get_lemma, extract_content_words(text)))
