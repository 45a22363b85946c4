"""Interprets text that is wholly or partly Chinese: requests for words, and Chinese words in an English answer."""

import re
from dataclasses import replace
from itertools import product

from voice_tutor.assessment.interpreter import UtteranceInterpreter
from voice_tutor.assessment.scoring import NOT_UNDERSTOOD_SCORE
from voice_tutor.assessment.step_matcher import TurnInput
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.assessment.word_requests import (
    MAX_CHINESE_PHRASE_LENGTH,
    MAX_WORDS_PER_TURN,
    list_phrase_forms,
    look_up_chinese_phrase,
    resolve_phrase,
    resolve_word_request,
)
from voice_tutor.content import dictionary
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.dialogue_acts import WORD_REQUEST_TYPES, DialogueAct, WordRequestType
from voice_tutor.domain.events import Assessment
from voice_tutor.domain.grammar_errors import normalize_punctuation
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.scene import split_sentences
from voice_tutor.domain.vocabulary import DictionaryEntry
from voice_tutor.nlp.gec.corrector import GrammarCorrector
from voice_tutor.nlp.nlu.intent_index import IntentIndex
from voice_tutor.nlp.text.lexicon import inflect_word
from voice_tutor.nlp.text.normalization import CHINESE_PATTERN, is_chinese, normalize_text, split_words

MIN_SENTENCE_WORDS = 3
SENTENCE_MIN_PROBABILITY = 0.85  # that it is correct, since a word-for-word translation often is not
MAX_SENSES = 4
SENSE_RANK_PENALTY = 0.04  # in cosine similarity, for each more usual sense
ENGLISH_PHRASE_PATTERN = r"[A-Za-z]+(?:[ '-][A-Za-z]+)*"


class ChineseInterpreter:
    def __init__(
        self,
        lesson: LessonDefinition,
        index: IntentIndex,
        interpreter: UtteranceInterpreter,
        corrector: GrammarCorrector,
    ) -> None:
        self._lesson, self._index, self._interpreter, self._corrector = lesson, index, interpreter, corrector

    def interpret_text(self, text: str, state: DialogueState) -> Assessment:
        """Translate the Chinese in `text`, and act on the English that results.

        A turn that is one sentence and asks nothing is only offered back, and leaves the step open.
        """
        scene_id = self._lesson.scene.id
        if request := _parse_request(text, state, scene_id):
            return Assessment(text, command="query", acts=[request])
        segments = self._interpreter.split_segments(text, state) if re.search("[A-Za-z]", text) else []
        requests = [segment for segment in segments if segment.type in WORD_REQUEST_TYPES]
        statement = " ".join(segment.text for segment in segments if segment not in requests)
        acts = resolve_word_request(requests, state, scene_id, self._index.embedder) if requests else []
        if is_chinese(statement):
            translations, english, is_whole_turn = self._translate_text(statement)
            acts = [*translations, *(act for act in acts if act.entry)] or acts
            if self._lesson.activity == "scene" and not requests:
                answer = self._interpreter.interpret_utterance(TurnInput(Utterance(english), state))
                if (answer.has_question or (answer.is_resolved and not is_whole_turn)) and not answer.command:
                    return replace(answer, text=text, acts=[*translations, DialogueAct("answer"), *answer.acts])
        if acts:
            return Assessment(text, command="query", acts=acts)
        return Assessment(text, is_other_language=True, score=NOT_UNDERSTOOD_SCORE)

    def _translate_text(self, text: str) -> tuple[list[DialogueAct], str, bool]:
        """Return an act for each Chinese word in the English `text`, and `text` with their translations.

        The last act has its word's sentence or clause, if that is right once it is corrected.
        Also return whether that sentence is all of `text`.
        """
        text = " ".join(text.replace("...", " ").split())  # an ellipsis is only a pause
        phrases = CHINESE_PATTERN.findall(text)[-MAX_WORDS_PER_TURN:]
        entries = {phrase: self._translate_phrase(phrase, text) for phrase in phrases}
        all_entries = dict.fromkeys(entry for phrase_entries in entries.values() for entry in phrase_entries)
        acts = [DialogueAct("translation", entry=entry) for entry in all_entries][-MAX_WORDS_PER_TURN:]
        words = {
            phrase: entry.word
            for phrase in phrases
            for entry in entries[phrase]
            if phrase in (entry.chinese, f"{entry.chinese}的")
        }
        plurals = {phrase: inflect_word(word, "plural") or word for phrase, word in words.items()}  # Chinese has none
        glosses = {
            phrase: " ".join(entry.word for entry in entries.get(phrase, []))
            for phrase in CHINESE_PATTERN.findall(text)
        }
        sentence = [part for part in split_sentences(text) if is_chinese(part)][-1]
        parts = [sentence, *filter(is_chinese, sentence.split(","))]
        candidates = {_substitute_words(part, forms): part for part, forms in product(parts, [words, plurals])}
        for english, part in candidates.items():
            if acts and not is_chinese(english) and len(split_words(english)) >= MIN_SENTENCE_WORDS:
                corrected = normalize_punctuation(self._corrector.correct_text(english).corrected_text)
                is_certain = self._corrector.compute_correct_probability(corrected) >= SENTENCE_MIN_PROBABILITY
                if is_certain and self._corrector.is_correct(corrected):
                    acts[-1] = replace(acts[-1], translated_sentence=corrected)
                    return acts, _substitute_words(text, glosses), part == text
        return acts, _substitute_words(text, glosses), False

    def _translate_phrase(self, phrase: str, text: str) -> list[DictionaryEntry]:
        """Return the sense of `phrase` that makes `text` most like the scene's examples, or else its words."""
        scene_id = self._lesson.scene.id

        def score_sense(ranked_sense: tuple[int, DictionaryEntry]) -> float:
            english = normalize_text(_substitute_words(text, {phrase: ranked_sense[1].word}))
            similarities = self._index.in_scope_embeddings @ self._index.embedder.embed_text(english)
            return float(similarities.max()) - SENSE_RANK_PENALTY * ranked_sense[0]

        for form in list_phrase_forms(phrase) or [phrase]:
            if senses := dictionary.list_translations(form, scene_id)[:MAX_SENSES]:
                return [max(enumerate(senses), key=score_sense)[1]] if senses[1:] else senses
        words = dictionary.split_chinese_words(phrase[-MAX_CHINESE_PHRASE_LENGTH:])
        return list(filter(None, (look_up_chinese_phrase(word, scene_id) for word in words)))


def _substitute_words(text: str, words: dict[str, str]) -> str:
    """Replace each Chinese phrase that is in `words`."""
    translated = CHINESE_PATTERN.sub(lambda match: f" {words.get(match[0], match[0])} ", text)
    return re.sub(r" (?=[,.?!])", "", " ".join(translated.split()))


def replace_chinese_interjections(text: str) -> str:
    """Remove a filler, and translate a yes or a no, that stands alone in an otherwise English `text`."""
    pack = load_prompt_file("chinese_requests")
    fillers = re.compile(f"(?:{pack['fillers']})+")
    cleaned = CHINESE_PATTERN.sub(
        lambda match: "" if fillers.fullmatch(match[0]) else pack["interjections"].get(match[0], match[0]), text
    )
    if cleaned == text or not re.search("[A-Za-z]", text):
        return text
    return re.sub(r"^\W+|[ ,]+(?=[,.?!]|$)", "", " ".join(cleaned.split()))


def romanize_names(text: str) -> str:
    """Write a Chinese name that ends an English introduction, as in "My name is 周兰", in pinyin."""
    introduction = rf"(?i)\b(is|am|'m|'s|under) ?((?={CHINESE_PATTERN.pattern})\w{{2,3}})\b"
    return re.sub(introduction, lambda match: f"{match[1]} {dictionary.romanize_name(match[2])}", text)


def _parse_request(text: str, state: DialogueState, scene_id: str) -> DialogueAct | None:
    """Resolve a request that is worded in Chinese, or that is only a Chinese word."""
    cues: dict[WordRequestType, str] = load_prompt_file("chinese_requests")["cues"]
    english_phrases = re.findall(ENGLISH_PHRASE_PATTERN, text)
    for act_type, cue in cues.items():
        if not (match := re.search(cue, text)):
            continue
        if english_phrases and act_type != "translation":
            phrase = (re.findall(ENGLISH_PHRASE_PATTERN, text[: match.start()]) or english_phrases)[-1]
            return resolve_phrase(act_type, phrase, state, scene_id)
        if act_type != "meaning":
            # The word is the last one before the cue, or else it follows the cue.
            before, after = (CHINESE_PATTERN.findall(part) for part in (text[: match.start()], text[match.end() :]))
            entries = (
                look_up_chinese_phrase(clause, scene_id, allows_suffix=True)
                for clause in (before[::-1] + after)[:MAX_WORDS_PER_TURN]
            )
            if (entry := next(filter(None, entries), None)) or not english_phrases:
                return DialogueAct(act_type, entry=entry)
            return resolve_phrase(act_type, english_phrases[0], state, scene_id)
    entry = dictionary.look_up_chinese(re.sub(r"\W", "", text), scene_id)
    return DialogueAct("translation", entry=entry) if entry else None
