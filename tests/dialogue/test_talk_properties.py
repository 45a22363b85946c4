"""Seeded property tests of free conversation's state machine, on the real question bank and with no model."""

import random
from dataclasses import replace
from typing import get_args

import pytest

from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.content.topics import load_topics
from voice_tutor.content.translations import build_lesson_definition
from voice_tutor.dialogue.machine import apply_event
from voice_tutor.dialogue.state import DialogueState, TalkState, get_accepted_sentence
from voice_tutor.dialogue.talk import start_conversation
from voice_tutor.domain.events import AnswerMatch, AnswerReceived, Assessment, LessonOpened, ResponseTimeout
from voice_tutor.domain.learner_profile import LearnerProfile
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.domain.scene import Scene
from voice_tutor.domain.talk import ReactionType, TalkTurn
from voice_tutor.storage.lessons import CHECKPOINT_ADAPTER

pytestmark = pytest.mark.fast


def start_talk(rng, level):
    template, topic = load_prompt_file("talk"), rng.choice(list(load_topics().values()))
    lesson = build_lesson_definition(
        Scene.model_validate(template["scene"]), LessonConfig(), LearnerProfile(level=level)
    )
    lesson = replace(lesson, activity="talk", topics=load_topics(), phrases=lesson.phrases | template["phrases"])
    state = DialogueState(0, "talk", talk=TalkState(topic.id, topic.questions[0]))
    start_conversation(lesson, state)
    return lesson, apply_event(lesson, state, LessonOpened())[0]


def sample_event(rng, talk, timestamp):
    if rng.random() < 0.1:
        return ResponseTimeout()
    if rng.random() < 0.2:
        command = rng.choice(["again", "help", "meaning", "skip", "withdraw", "resume", "practise", "facts"])
        return AnswerReceived(Assessment.from_command(command), timestamp)
    intent = rng.choice(["answer"] * 6 + ["digression", "question", "change_topic", "correct_end", "correct_now"])
    turn = TalkTurn(
        intent,
        rng.choice(get_args(ReactionType)),
        rng.choice([None, *range(len(talk.question.follow_ups) * (intent == "answer"))]),
        rng.sample(talk.upcoming_ids, rng.randint(0, 2)),
        rng.choice(["", *load_topics()]) * (intent in ("digression", "change_topic")),
        is_short=rng.random() < 0.3,
        has_question=intent == "question",
        mirrored_id=rng.choice(["", *talk.upcoming_ids]) * (intent == "question"),
    )
    return AnswerReceived(Assessment("Text.", matches=[AnswerMatch("talk", 0)], score=100, talk=turn), timestamp)


@pytest.mark.parametrize("seed", range(12))
def test_no_question_is_repeated_or_asked_after_its_answer_and_the_conversation_ends(seed):
    rng = random.Random(seed)
    lesson, state = start_talk(rng, ("A1", "A2", "B1")[seed % 3])
    for timestamp in range(0, 3000, 10):
        if state.has_ended:
            break
        asked_ids = state.talk.asked_ids
        state, response = apply_event(lesson, state, sample_event(rng, state.talk, timestamp))
        assert not set(state.talk.asked_ids[len(asked_ids) :]) & set(state.talk.answered_ids)
        assert "{" not in response.text
        assert state.has_ended or get_accepted_sentence(lesson, state)
    assert state.mode == "completed"
    assert len(set(state.talk.asked_texts)) == len(state.talk.asked_texts) > 10
    assert CHECKPOINT_ADAPTER.validate_json(CHECKPOINT_ADAPTER.dump_json(state), by_name=True) == state
