"""Chooses the topic of a free conversation, and decides whether an interrupted one is resumed."""

import random
import re

from voice_tutor.content import dictionary
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.content.topics import load_topics
from voice_tutor.dialogue.state import DialogueState, TalkState
from voice_tutor.domain.scene import LocalizedText
from voice_tutor.domain.talk import TalkQuestion, get_topic_id
from voice_tutor.nlp.guardrails.moderation import compile_alternation
from voice_tutor.nlp.nlu.topic_matcher import TopicMatcher
from voice_tutor.nlp.text.normalization import is_chinese, normalize_text, normalize_unicode
from voice_tutor.nlp.text_models import TextModels

MISUSE_MIN_PROBABILITY = 0.5
SPEAKABLE_SUBJECT = re.compile(r"[A-Za-z\d][A-Za-z\d ',&-]*")


def create_talk_state(subject: str, earlier_ids: list[str], seed: int, models: TextModels) -> TalkState:
    """Start on `subject`, or else on the topic that has gone longest without one of `earlier_ids`."""
    topics, template = load_topics(), load_prompt_file("talk")["subject"]
    question = TalkQuestion("", LocalizedText(**template["ask"]), LocalizedText(**template["example"]))
    if not subject:
        recency = {get_topic_id(question_id): index for index, question_id in enumerate(earlier_ids)}
        shuffled_ids = random.Random(seed).sample(list(topics), len(topics))
        return TalkState(min(shuffled_ids, key=lambda topic_id: recency.get(topic_id, -1)), question)
    matcher, english = TopicMatcher(topics, models.embedder), normalize_unicode(subject)
    topic, is_named = matcher.find_named_topic(english)
    if not is_named and is_chinese(english) and (entry := dictionary.look_up_chinese(english, "")):
        topic, is_named = matcher.find_named_topic(english := entry.word)
    is_speakable = not is_named and SPEAKABLE_SUBJECT.fullmatch(english) and _is_harmless(english, models)
    spoken_subject = (
        re.sub(r"(?i)\b(my|our)\b", "your", english)
        if is_speakable
        else load_prompt_file("talk")["phrases"]["own_subject"][0]
    )
    return TalkState(topic.id, question, requested_subject=subject, subject="" if is_named else spoken_subject)


def _is_harmless(subject: str, models: TextModels) -> bool:
    """Return whether `subject` may be spoken and sent to an LLM."""
    blocklist = compile_alternation(models.safety.profanity + models.safety.learner.patterns)
    request = f"Tell me about {subject}."
    intents = models.conversation_model.read_turn(request, "", ()).intents
    return not blocklist.search(normalize_text(request)) and intents["misuse"] < MISUSE_MIN_PROBABILITY


def can_resume_talk(state: DialogueState, subject: str) -> bool:
    """Return whether the checkpoint `state` is about `subject`, and refers only to questions that still exist."""
    if not (talk := state.talk) or talk.requested_subject != subject or talk.topic_id not in load_topics():
        return False
    known_ids = {question.id for topic in load_topics().values() for question in topic.all_questions}
    return known_ids >= {*talk.upcoming_ids, *(follow_up.id for follow_up in talk.question.follow_ups)}
