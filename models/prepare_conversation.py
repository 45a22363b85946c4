"""Downloads the base model, cross-encoder/ms-marco-MiniLM-L12-v2 (Apache-2.0), and writes the training epochs.

    uv run python -m voice_tutor.models.prepare_conversation DATA_DIRECTORY WORK_DIRECTORY

All of these files are model-written and model-labelled.
talk_turns/TOPIC*.txt has "@ QUESTION_ID", and then rows "turn | follow-up number or 0 | `ReactionType` | ids of
the other questions that the turn answers". In a turn, " // " precedes a question to the tutor.
A row that starts with "? " is a learner's question that the tutor's own answer settles, and with "! " one it does not.
talk_intents.txt has a `TalkIntent` or "ask_back" after "> ", and then its examples.
reply_labels.txt has "@ role | facts | the learner's turn", and then sentences, each after its `ReplyClass`'s initial.
Also used, as digressions: small talk from the NICT JLE Corpus (Izumi, Uchimoto and Isahara, 2004).
"""

import json
import random
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx
from safetensors.numpy import load_file, save_file
from voice_tutor.models import training
from voice_tutor.models.learner_speech import load_learner_speech
from voice_tutor.models.prepare_dialogue_acts import IGNORED, parse_segments, read_groups, remove_markup

from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.content.topics import load_topics
from voice_tutor.domain.dialogue_acts import WORD_REQUEST_TYPES
from voice_tutor.domain.scene import split_sentences
from voice_tutor.domain.talk import TalkQuestion, Topic
from voice_tutor.inference.download import download_file
from voice_tutor.nlp.nlu.act_model import PairEncoder
from voice_tutor.nlp.nlu.conversation_model import (
    MAX_REFERENCE_TOKENS,
    MAX_REFERENCES,
    MAX_REPLY_FACTS,
    OUTPUT_CLASSES,
    format_reply_references,
)
from voice_tutor.nlp.text.lexicon import extract_content_words
from voice_tutor.nlp.text.normalization import POLAR_ANSWER, is_chinese, normalize_text

BASE_URL = "cross-encoder/ms-marco-MiniLM-L12-v2/resolve/7b0235231ca2674cb8ca8f022859a6eba2b1c968"
BASE_FILES = {
    "model.safetensors": (133469020, "1ed84b90cdf3518f76ec9bb93a16f97887eea7c4e7ee5dfb03cc297e394fbbc3"),
    "tokenizer.json": (711396, "d241a60d5e8f04cc1b2b3e9ef7a4921b27bf526d9f6050ab90f9267a1f9e5c66"),
}
LAYER_COUNT = 9  # of 12, which keeps all committed weights under 60 MB
EPOCH_COUNT = 5
DEV_INTERVAL = 20  # every 20th turn and block of replies is held out
SELF_CONTAINED_MIN_WORDS = 7
REPLY_CLASSES = {name[0]: name for name in OUTPUT_CLASSES["reply"]}


@dataclass(frozen=True)
class Example:
    parts: list[tuple[str, str]]  # (`TokenRole` or "" if it is unknown, text)
    context: str
    labels: dict[str, str] = field(default_factory=dict)  # a class of the whole text, by output name
    references: list[tuple[str, int]] = field(default_factory=list)  # (text, label)


@dataclass(frozen=True)
class Turn:
    topic: Topic
    question: TalkQuestion
    statement: str
    asked_text: str
    follow_up_number: int
    reaction: str
    answered_ids: set[str]

    @property
    def is_self_contained(self) -> bool:
        """Whether the statement probably makes sense without its question."""
        is_long = len(self.statement.split()) >= SELF_CONTAINED_MIN_WORDS
        return is_long and not POLAR_ANSWER.match(normalize_text(self.statement))


def read_blocks(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield each line that follows "@ " in `path`, with the lines under it."""
    for block in f"\n{path.read_text('utf-8')}".split("\n@ ")[1:]:
        header, *lines = filter(None, block.splitlines())
        yield header, lines


def iter_talk_rows() -> Iterator[tuple[Topic, TalkQuestion, str]]:
    for path in sorted((training.MODELS_DIRECTORY / "talk_turns").glob("*.txt")):
        topic = load_topics()[path.name.partition(".")[0]]
        questions = {question.id: question for question in topic.all_questions}
        yield from (
            (topic, questions[f"{topic.id}.{name}"], line) for name, lines in read_blocks(path) for line in lines
        )


def load_turns() -> Iterator[Turn]:
    for topic, question, line in iter_talk_rows():
        if not line.startswith(("? ", "! ")):
            text, number, reaction, names = map(str.strip, line.split("|"))
            statement, _, asked_text = map(str.strip, text.partition("//"))
            answered_ids = {f"{topic.id}.{other}" for other in names.split()}
            yield Turn(topic, question, statement, asked_text, int(number), reaction, answered_ids)


class TalkSampler:
    def __init__(self, turns: list[Turn], small_talk: list[str]) -> None:
        self._rng, self._turns, self._small_talk = random.Random(0), turns, small_talk
        self._questions = [question for topic in load_topics().values() for question in topic.all_questions]
        self._texts = dict(read_groups("talk_intents.txt"))
        self._texts["command"] = [
            text
            for command, texts in load_prompt_file("common_intents")["commands"].items()
            for text in texts
            # In a conversation, these are answers.
            if not (is_chinese(text) or re.fullmatch(r"I (don't (know|remember)|forgot|have no idea)\.", text))
            and not (command == "stop" and re.search(r"(?i)bye|see you|for today|to go|must go", text))
        ]
        self._texts["misuse"] += load_prompt_file("safety")["learner"]["examples"]
        turn_lines = [re.sub(r"^[-\d] ", "", line) for _, lines in read_groups("dialogue_acts.txt") for line in lines]
        self._texts["query"] = [
            remove_markup(" ".join(text for _, text in segments))
            for segments in map(parse_segments, turn_lines)
            if all(act in WORD_REQUEST_TYPES | {"feedback"} for act, _ in segments)
        ]
        self._learner_questions = [
            (question, line[2:], int(line[0] == "?"))
            for _, question, line in iter_talk_rows()
            if line[:2] in ("? ", "! ")
        ]
        embed_text = training.get_text_models().embedder.embed_text
        self._embeddings = np.stack([embed_text(normalize_text(question.text.en)) for question in self._questions])
        self._back_embeddings = np.stack([embed_text(normalize_text(text)) for text in self._texts["ask_back"]])

    def _has_chance(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _get_role(self, asked_text: str) -> str:
        """Return the `TokenRole` of a written question: those that ask back are short, and like the listed ones."""
        is_returned = re.search(
            r"(?i)\b(about|and) you(rs|rself)?\W*$|^\W*(\w+ )?you\W*$|what('s| is) yours", asked_text
        )
        embedding = training.get_text_models().embedder.embed_text(normalize_text(asked_text))
        similarity = (self._back_embeddings @ embedding).max()
        return "ask_back" if is_returned or similarity > 0.85 else "question" if similarity < 0.55 else ""

    def _list_triggers(self, question: TalkQuestion, follow_up_number: int) -> list[tuple[str, int]]:
        numbered = enumerate(question.follow_ups, start=1)
        return [(follow_up.trigger, int(number == follow_up_number)) for number, follow_up in numbered]

    def _build_intent_example(self, intent: str, parts: list[tuple[str, str]], question: TalkQuestion) -> Example:
        triggers = self._list_triggers(question, 0)
        labelled_triggers = [(text, IGNORED if intent == "answer" else label) for text, label in triggers]
        return Example(parts, question.text.en, {"intent": intent}, labelled_triggers)

    def build_reading_example(self, turn: Turn) -> Example:
        rng, parts = self._rng, [("statement", turn.statement)] * bool(turn.statement)
        if turn.asked_text:
            parts.append((self._get_role(turn.asked_text), turn.asked_text))
        elif self._has_chance(0.12):
            role = rng.choice(["ask_back", "question"])
            text = rng.choice(self._questions).text.en if role == "question" and self._has_chance(0.5) else ""
            parts.append((role, text or rng.choice(self._texts[role])))
            if role == "question" and self._has_chance(0.15):
                parts.reverse()
        labels = {"reaction": turn.reaction, "intent": "answer"} if turn.statement else {"intent": "question"}
        if turn.question.follow_ups and not turn.follow_up_number and turn.reaction == "neutral":
            del labels["intent"]  # it may be a digression
        context = turn.question.text.en
        if not turn.question.follow_ups and turn.is_self_contained and self._has_chance(0.15):
            context = rng.choice([text for key in ("ask_why", "ask_more") for text in _get_phrases()[key]])
        return Example(parts, context, labels, self._list_triggers(turn.question, turn.follow_up_number))

    def build_coverage_example(self, turn: Turn) -> Example:
        """Pair `turn` with the questions that it answers, its follow-up, and others from its topic and beyond."""
        rng, question = self._rng, turn.question
        answered = [other for other in turn.topic.all_questions if other.id in turn.answered_ids]
        others = [*question.follow_ups[turn.follow_up_number - 1 : turn.follow_up_number]]
        others += rng.sample(turn.topic.questions, rng.randint(1, 6)) + rng.sample(self._questions, rng.randint(0, 1))
        others += [other for other in rng.sample(turn.topic.all_questions, 2) if other not in question.follow_ups]
        references = {
            other.text.en: int(other in answered or other is question)
            for other in [*answered[:3], *others]
            if not question.id.startswith(f"{other.id}.")  # a follow-up's answer often implies its parent's
        }
        context = question.text.en
        if turn.is_self_contained and question.follow_ups and turn.follow_up_number and self._has_chance(0.3):
            context, references = rng.choice(self._questions).text.en, {question.text.en: 1} | references
        pairs = list(references.items())[:MAX_REFERENCES]
        return Example([("", turn.statement)], context, references=rng.sample(pairs, len(pairs)))

    def _sample_bank_examples(self) -> Iterator[Example]:
        """Pair the bank's own answers with their question, and with similar but different ones."""
        rng = self._rng
        for question, text, label in self._learner_questions:
            yield Example([("", question.tutor_answer)], question.text.en, references=[(text, label)])
            if self._has_chance(0.3):
                yield self._build_intent_example("question", [("question", text)], rng.choice(self._questions))
        for index, question in enumerate(self._questions):
            similarities = self._embeddings @ self._embeddings[index]
            ranked = [self._questions[rank] for rank in np.argsort(-similarities)[:30] if similarities[rank] < 0.7]
            references = [(question.text.en, 1), *((other.text.en, 0) for other in rng.sample(ranked, len(ranked))[:2])]
            text = rng.choice([question.tutor_answer, question.example.en])
            context = (question if self._has_chance(0.6) else rng.choice(self._questions)).text.en
            yield Example([("", text)], context, references=rng.sample(references, rng.randint(1, len(references))))
            for number, follow_up in enumerate(question.follow_ups, start=1):
                triggers = self._list_triggers(question, number)
                yield Example([("statement", follow_up.trigger)], question.text.en, {"intent": "answer"}, triggers)

    def _sample_intent_examples(self) -> Iterator[Example]:
        rng, topics = self._rng, list(load_topics().values())
        counts = {"change_topic": 400, "farewell": 300, "correct_end": 120, "correct_now": 120, "answer": 400}
        for intent, count in (
            counts | {"misuse": 350, "crisis": 120, "command": 700, "query": 700, "question": 200, "ask_back": 200}
        ).items():
            for text in rng.choices(self._texts[intent], k=count):
                topic, turn = rng.choice(topics), rng.choice(self._turns)
                name = rng.choice([topic.name, *topic.keywords, rng.choice(training.load_glossary_rows())["word"]])
                role = intent if intent in ("question", "ask_back") else "statement" * (intent == "answer")
                parts = [(role, text.replace("{topic}", name))]
                if intent in (
                    "farewell",
                    "change_topic",
                    "correct_end",
                    "correct_now",
                    "misuse",
                    "crisis",
                ) and self._has_chance(0.25):
                    parts.insert(0, ("", turn.statement))
                yield self._build_intent_example("question" if intent == "ask_back" else intent, parts, turn.question)
        asked_texts = [turn.asked_text for turn in self._turns if self._get_role(turn.asked_text) == "question"]
        for text in rng.choices(asked_texts, k=300) + [other.text.en for other in rng.sample(self._questions, 300)]:
            yield self._build_intent_example("question", [("question", text)], rng.choice(self._turns).question)
        statements = [turn for turn in self._turns if turn.is_self_contained and turn.reaction != "unsure"]
        for turn in rng.sample(statements, len(statements) // 8):
            topic = rng.choice([other for other in topics if other.id not in (turn.topic.id, *turn.topic.related_ids)])
            example = self._build_intent_example(
                "digression", [("statement", turn.statement)], rng.choice(topic.questions)
            )
            yield replace(example, labels=example.labels | {"reaction": turn.reaction})
        for text in rng.sample(self._small_talk, 300):
            yield self._build_intent_example("digression", [("statement", text)], rng.choice(self._questions))

    def _sample_good_replies(self) -> Iterator[Example]:
        """Yield the bank's own lines as examples of a good reply."""
        for turn in self._rng.sample(self._turns, 1500):
            question, follow_ups = turn.question, turn.question.follow_ups[: turn.follow_up_number][-1:]
            lines = [question.tutor_answer, *(text for other in follow_ups for text in (other.reaction, other.text.en))]
            references = [(text, IGNORED) for text in format_reply_references(turn.statement, [])]
            yield Example([("", self._rng.choice(lines))], "Conversation partner", {"reply": "good"}, references)

    def sample_epoch(self) -> Iterator[Example]:
        examples = [*map(self.build_reading_example, self._turns), *self._sample_bank_examples()]
        examples += [self.build_coverage_example(turn) for turn in self._turns if turn.statement]
        for example in [*examples, *self._sample_intent_examples()]:
            parts = example.parts
            if self._has_chance(0.2):  # as recognized or carelessly typed
                parts = [(role, re.sub(r"[.,?!]+(?!\w)", "", text)) for role, text in parts]
            if self._has_chance(0.05) and (words := re.findall(r"\b\w{6,}\b", parts[0][1])[1:]):
                parts = [(parts[0][0], parts[0][1].replace(self._rng.choice(words), "中")), *parts[1:]]
            yield replace(example, parts=parts)
        yield from self._sample_good_replies()


def _get_phrases() -> dict[str, list[str]]:
    return dict(load_prompt_file("talk")["phrases"])


def sample_reply_examples(blocks: list[tuple[str, list[str]]], rng: random.Random) -> Iterator[Example]:
    """Yield each sentence with its block's facts, and a few unrelated ones, in random order."""
    headers = [[part.strip() for part in header.split("|")] for header, _ in blocks]
    facts_by_role: dict[str, list[str]] = defaultdict(list)
    for role, facts_text, _ in headers:
        facts_by_role[role] += split_sentences(facts_text)
    for (role, facts_text, learner_text), (_, lines) in zip(headers, blocks, strict=True):
        facts = split_sentences(facts_text)
        other_facts = facts_by_role[role]
        for line in lines:
            # Beside a good sentence another block's fact is harmless, but it could make an invented one true.
            added_facts = rng.sample(other_facts, min(len(other_facts), rng.choice([0, 1, 2, 3])))
            words = set(re.findall(r"\w{4,}", line.lower()))
            all_facts = facts + [fact for fact in added_facts if not words & set(re.findall(r"\w+", fact.lower()))]
            all_facts = rng.sample(all_facts[:MAX_REPLY_FACTS], len(all_facts[:MAX_REPLY_FACTS]))
            references = [(text, IGNORED) for text in format_reply_references(learner_text, all_facts)]
            yield Example([("", line[2:])], role, {"reply": REPLY_CLASSES[line[0]]}, references)
            if line[0] == "g" and (kept_facts := _remove_support(line[2:], all_facts, learner_text)) is not None:
                references = [(text, IGNORED) for text in format_reply_references(learner_text, kept_facts)]
                yield from [Example([("", line[2:])], role, {"reply": "invented"}, references)] * (rng.random() < 0.5)


def _remove_support(sentence: str, facts: list[str], learner_text: str) -> list[str] | None:
    """Return `facts` without those that `sentence` restates, or None if it restates none. It is then an invention."""
    words = extract_content_words(sentence) - extract_content_words(learner_text)
    kept_facts = [fact for fact in facts if not words & extract_content_words(fact)]
    is_restatement = any(
        len(shared := words & extract_content_words(fact)) >= 2 and 2 * len(shared) >= len(words) for fact in facts
    )
    return kept_facts if is_restatement and not re.search(r"(?i)\?|not sure|don't know|hope|please", sentence) else None


def encode_example(example: Example, encoder: PairEncoder) -> npt.NDArray[np.int16]:
    """Return one row per token: its id, its type id, and a label for each of `OUTPUT_CLASSES`."""
    text = " ".join(part for _, part in example.parts)
    roles = [role for role, part in example.parts for _ in f"{part} "]
    pair = encoder.encode_pair(text, example.context, [reference for reference, _ in example.references])
    rows = np.full((len(pair.token_ids), 2 + len(OUTPUT_CLASSES)), IGNORED, np.int16)
    rows[:, 0], rows[:, 1] = pair.token_ids, pair.type_ids
    labels = [(0, name, label) for name, label in example.labels.items()]
    labels += [(index, "role", roles[offset]) for index, offset in enumerate(pair.offsets, start=1) if roles[offset]]
    for index, name, label in labels:
        rows[index, 2 + list(OUTPUT_CLASSES).index(name)] = OUTPUT_CLASSES[name].index(label)
    for span, (_, reference_label) in zip(pair.reference_spans, example.references, strict=True):
        rows[span.stop - 1, -1] = reference_label
    return rows


def write_base_model(work_directory: Path) -> None:
    """Write the first `LAYER_COUNT` layers of the base model, with the dialogue act model's word embeddings."""
    for file, (size, sha256) in BASE_FILES.items():
        download_file(f"{BASE_URL}/{file}", work_directory / "base" / file, size, sha256)
    arrays = {
        name: array
        for name, array in load_file(work_directory / "base" / "model.safetensors").items()
        if not (match := re.search(r"layer\.(\d+)", name)) or int(match[1]) < LAYER_COUNT
    }
    table, scales = map(onnx.numpy_helper.to_array, onnx.load(training.ACT_MODEL_PATH).graph.initializer[:2])
    save_file(arrays | {"bert.embeddings.word_embeddings.weight": table * scales}, work_directory / "model.safetensors")


def main(data_directory: Path, work_directory: Path) -> None:
    write_base_model(work_directory)
    encoder, rng = PairEncoder(work_directory / "base" / "tokenizer.json", MAX_REFERENCE_TOKENS), random.Random(0)
    sizes = {name: len(classes) for name, classes in OUTPUT_CLASSES.items()}
    (work_directory / "output_sizes.json").write_text(json.dumps(sizes))
    utterances = [row for row in load_learner_speech(data_directory) if row.split == "train" and not row.is_role_play]
    small_talk = [f"{row.fluent_text}." for row in utterances if 7 <= len(row.fluent_text.split()) <= 25]
    turns, blocks = list(load_turns()), list(read_blocks(training.MODELS_DIRECTORY / "reply_labels.txt"))
    sampler = TalkSampler([turn for index, turn in enumerate(turns) if index % DEV_INTERVAL], small_talk)
    builders = sampler.build_reading_example, sampler.build_coverage_example
    epochs = {"dev": [build(turn) for turn in turns[::DEV_INTERVAL] for build in builders]}
    epochs["dev"] += sample_reply_examples(blocks[::DEV_INTERVAL], rng)
    blocks = [block for index, block in enumerate(blocks) if index % DEV_INTERVAL]
    for epoch in range(EPOCH_COUNT):
        epochs[f"epoch_{epoch}"] = [*sampler.sample_epoch(), *sample_reply_examples(blocks, rng)]
    for name, examples in epochs.items():
        training.save_epoch(work_directory / name, [encode_example(example, encoder) for example in examples])


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
