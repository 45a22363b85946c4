"""Conducts a free conversation: reacts to a turn, and chooses the next question from the bank."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

from voice_tutor.dialogue import placement, repair_patterns
from voice_tutor.dialogue.response_builder import ResponseBuilder
from voice_tutor.dialogue.state import DialogueState, TalkState, get_review_types
from voice_tutor.domain.events import Assessment, ResponseLine
from voice_tutor.domain.learner_profile import LEVEL_CONFIGS
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.scene import LocalizedText
from voice_tutor.domain.talk import GeneratedTurn, TalkQuestion, TalkTurn, Topic, get_topic_id

QUESTIONS_PER_TOPIC = 6  # not counting follow-ups
UPCOMING_QUESTION_COUNT = 5
MIN_ANSWERS_BETWEEN_PROBES = 5
MIN_ANSWERS_BETWEEN_REWORDINGS = 3
MAX_REMEMBERED_ANSWERS = 60
MAX_TURN_GAP_S = 120  # the most that a pause uses of the conversation's time
REASON_REACTIONS = "pleasant", "dislike", "opinion"  # "Why is that?" suits these
BAD_NEWS_REACTIONS = "difficulty", "mishap"  # a follow-up's own reaction may be too cheerful for these
FINAL_REACTIONS = "none", "unsure", "private", "sad"  # it would be pointless or tactless to ask for more


def get_talk_state(state: DialogueState) -> TalkState:
    assert state.talk
    return state.talk


def iter_next_questions(lesson: LessonDefinition, state: DialogueState, turn: TalkTurn) -> Iterator[TalkQuestion]:
    """Yield the bank's questions that could follow `turn`, best first, without those that were asked or answered."""
    talk = get_talk_state(state)
    if lesson.placement:
        yield from placement.list_next_questions(lesson.placement, talk, state.seed)
        return
    excluded_ids = {*talk.asked_ids, *talk.answered_ids, *turn.answered_ids, turn.mirrored_id}
    candidates = [] if turn.follow_up_index is None else [talk.question.follow_ups[turn.follow_up_index]]
    by_topic = (_sort_questions(lesson, state, topic) for topic in _sort_topics(lesson, state, turn))
    for question in chain(candidates, chain.from_iterable(by_topic)):
        if question.id not in excluded_ids and question.text.en not in talk.asked_texts:
            yield question


def _sort_topics(lesson: LessonDefinition, state: DialogueState, turn: TalkTurn) -> list[Topic]:
    """Order the topics: the one in `turn`, the current one until it is used up, related ones, then the others."""
    talk = get_talk_state(state)
    current = lesson.topics[talk.topic_id]
    is_finished = turn.intent == "change_topic" or talk.topic_question_count >= QUESTIONS_PER_TOPIC
    visited_ids, earlier_ids = (set(map(get_topic_id, ids)) for ids in (talk.asked_ids, talk.earlier_ids))
    return sorted(
        lesson.topics.values(),
        key=lambda topic: (
            topic.id != turn.topic_id,
            (topic is current) == is_finished,
            topic.id in visited_ids,
            topic.id in earlier_ids,
            topic.id not in current.related_ids,
        ),
    )


def _sort_questions(lesson: LessonDefinition, state: DialogueState, topic: Topic) -> list[TalkQuestion]:
    """Prefer a question that suits the level, is new to the learner, opens the topic, or elicits a weak point."""
    levels, talk = list(LEVEL_CONFIGS), get_talk_state(state)
    level_index, review_types = levels.index(lesson.profile.level), get_review_types(lesson, state)

    def get_sort_key(question: TalkQuestion) -> tuple[int, ...]:
        level_difference = levels.index(question.level) - level_index
        # Easier questions warm up, and then the learner's own level takes over.
        is_warm_up = talk.topic_question_count % QUESTIONS_PER_TOPIC < 2
        return (
            max(level_difference, 0),
            question.id in talk.earlier_ids,
            question is not topic.questions[0],
            question.elicited_type not in review_types,
            0 if is_warm_up else -level_difference,
        )

    return sorted(topic.questions, key=get_sort_key)


def record_time(state: DialogueState, timestamp: float) -> None:
    """Add the time since the previous answer, up to `timestamp`, to the conversation's duration."""
    talk = get_talk_state(state)
    talk.elapsed_s += min(max(timestamp - talk.last_timestamp, 0), MAX_TURN_GAP_S)
    talk.last_timestamp = timestamp


def respond_to_turn(builder: ResponseBuilder, assessment: Assessment) -> None:
    """React to `assessment`, answer its question, and ask the next question or end the conversation."""
    state, talk = builder.state, get_talk_state(builder.state)
    turn = assessment.talk or TalkTurn()
    talk.answered_ids += turn.answered_ids
    if turn.intent in ("correct_now", "correct_end"):
        talk.correction_timing = "now" if turn.intent == "correct_now" else "end"
        builder.response.action, builder.response.score = "command", None
        builder.add_system_phrase(f"corrections_{talk.correction_timing}")
        builder.add_prompt()
        return
    if turn.has_own_subject:
        talk.subject = builder.lesson.phrases["own_subject"][0]
    elif turn.intent == "change_topic" and turn.topic_id == talk.topic_id:
        talk.topic_question_count = 0
    for act in assessment.acts:
        repair_patterns.respond_to_act(builder, act)
    if turn.intent in ("answer", "digression"):
        state.answer_count += 1
        talk.answers += [(talk.question.text.en, assessment.text)] * bool(assessment.talk)
        del talk.answers[:-MAX_REMEMBERED_ANSWERS]
    if generated := assessment.generated_turn:
        _add_generated_notes(builder, generated)
    builder.response.reaction_index = None if turn.intent == "farewell" else len(builder.response.lines)
    if generated and generated.sentences:
        builder.response.lines += [ResponseLine(sentence, part="reaction") for sentence in generated.sentences]
    else:
        _add_reaction(builder, assessment.talk)
    is_over = placement.is_over(talk) if builder.lesson.placement else talk.elapsed_s >= builder.config.talk_s
    if turn.intent == "farewell" or is_over:
        end_conversation(builder, is_time_up=turn.intent != "farewell")
    elif question := (
        _select_generated_question(builder, generated, turn)
        or (turn.has_own_subject and _build_general_question(builder, "ask_subject"))
        or _select_probe(builder, turn)
        or _mirror_question(builder, turn)
    ):
        ask_question(builder, question)
    else:
        ask_next_question(builder, turn)


def _add_reaction(builder: ResponseBuilder, turn: TalkTurn | None) -> None:
    """React to `turn` from the bank, and answer its question. `turn` is None if the learner repeated the example."""
    if not turn:
        builder.add_pattern("example_repeated")
        return
    has_other_words = builder.response.lines or turn.tutor_answer
    if turn.follow_up_index is not None and turn.reaction not in BAD_NEWS_REACTIONS:
        follow_up = get_talk_state(builder.state).question.follow_ups[turn.follow_up_index]
        builder.add_reaction([follow_up.reaction], "nothing")
    elif turn.intent in ("answer", "digression") and not (turn.reaction == "neutral" and has_other_words):
        builder.add_pattern(f"react_{turn.reaction}")
    if turn.tutor_answer:
        builder.response.lines.append(ResponseLine(turn.tutor_answer, part="reaction"))
    elif turn.has_question:
        builder.add_pattern("no_answer")


def _add_generated_notes(builder: ResponseBuilder, generated: GeneratedTurn) -> None:
    """Remember the facts in `generated`, and offer its more natural wording now or in the summary."""
    state, talk = builder.state, get_talk_state(builder.state)
    builder.response.learner_facts = generated.facts
    if not generated.more_natural:
        return
    is_due = state.answer_count - talk.last_rewording_answer_count >= MIN_ANSWERS_BETWEEN_REWORDINGS
    if is_due and talk.correction_timing == "now":
        talk.last_rewording_answer_count, state.practice_sentence = state.answer_count, generated.more_natural
        builder.add_example_sentence("more_natural", generated.more_natural)
    else:
        state.unused_targets[generated.more_natural] = generated.more_natural


def _select_generated_question(
    builder: ResponseBuilder, generated: GeneratedTurn | None, turn: TalkTurn
) -> TalkQuestion | None:
    """Return the LLM's question, unless that is the bank's own next one, which has follow-ups and a translation."""
    if not (generated and generated.question):
        return None
    talk = get_talk_state(builder.state)
    next_question = next(iter_next_questions(builder.lesson, builder.state, turn), None)
    if turn.intent == "change_topic" and next_question and not turn.has_own_subject:
        talk.topic_id, talk.topic_question_count, talk.subject = get_topic_id(next_question.id), 0, ""
    if next_question and next_question.text.en == generated.question:
        _count_question(talk, next_question)
        return next_question
    example = generated.example or builder.lesson.phrases["any_example"][0]
    return TalkQuestion("", LocalizedText(en=generated.question), LocalizedText(en=example))


def _count_question(talk: TalkState, question: TalkQuestion) -> None:
    """Count the bank's `question` towards its topic, which becomes the current one."""
    if not question.trigger:
        topic_id = get_topic_id(question.id)
        talk.topic_question_count = talk.topic_question_count + 1 if topic_id == talk.topic_id else 1
        talk.topic_id, talk.subject = topic_id, ""


def _select_probe(builder: ResponseBuilder, turn: TalkTurn) -> TalkQuestion | None:
    """Return a general question that draws out a short answer or a digression, if no follow-up does that."""
    state, talk = builder.state, get_talk_state(builder.state)
    next_question = next(iter_next_questions(builder.lesson, state, turn), None)
    has_better_question = (next_question and next_question.trigger) or turn.topic_id or turn.has_question
    is_due = state.answer_count - talk.last_probe_answer_count >= (MIN_ANSWERS_BETWEEN_PROBES if turn.is_short else 2)
    needs_more = turn.intent == "digression" or (turn.intent == "answer" and turn.is_short)
    if has_better_question or not (needs_more and is_due) or turn.reaction in FINAL_REACTIONS:
        return None
    asks_why = turn.is_short and turn.reaction in REASON_REACTIONS and not talk.question.text.en.startswith("Why")
    question = _build_general_question(builder, "ask_why" if asks_why else "ask_more")
    talk.last_probe_answer_count = state.answer_count
    return question and replace(question, tutor_answer=talk.question.tutor_answer)


def _build_general_question(builder: ResponseBuilder, phrase_key: str) -> TalkQuestion | None:
    """Return a variant of the phrase `phrase_key` that has not been asked yet, with its example answer."""
    text, example = _find_unused_phrase(builder, phrase_key), builder.lesson.phrases[f"{phrase_key}_example"][0]
    localized_text = LocalizedText(en=text, zh=builder.get_translation(phrase_key))
    return TalkQuestion("", localized_text, LocalizedText(en=example)) if text else None


def _mirror_question(builder: ResponseBuilder, turn: TalkTurn) -> TalkQuestion | None:
    """Return the bank's question that the learner has just asked the tutor, worded as "What about you?"."""
    talk = get_talk_state(builder.state)
    is_new = turn.mirrored_id not in (*talk.asked_ids, *talk.answered_ids) or turn.mirrored_id == talk.question.id
    if not (turn.intent == "question" and turn.mirrored_id and is_new):
        return None
    questions = builder.lesson.topics[get_topic_id(turn.mirrored_id)].all_questions
    question = next(question for question in questions if question.id == turn.mirrored_id)
    text = _find_unused_phrase(builder, "ask_back")
    return replace(question, text=LocalizedText(en=text, zh=question.text.native)) if text else None


def _find_unused_phrase(builder: ResponseBuilder, phrase_key: str) -> str:
    asked_texts = get_talk_state(builder.state).asked_texts
    return next((text for text in builder.lesson.phrases[phrase_key] if text not in asked_texts), "")


def ask_next_question(builder: ResponseBuilder, turn: TalkTurn) -> None:
    """Ask the bank's best question after `turn`, and announce its topic if that is new."""
    talk = get_talk_state(builder.state)
    if not (question := next(iter_next_questions(builder.lesson, builder.state, turn), None)):
        end_conversation(builder, is_time_up=True)
        return
    if builder.lesson.placement:  # its questions belong to no topic
        ask_question(builder, question)
        return
    topic, is_requested = builder.lesson.topics[get_topic_id(question.id)], turn.intent == "change_topic"
    if not question.trigger and (topic.id != talk.topic_id or talk.subject or is_requested):
        key = "topic_requested" if is_requested else "topic_followed" if turn.topic_id else "topic_next"
        builder.add_pattern(key, "prompt", topic=topic.name)
    _count_question(talk, question)
    ask_question(builder, question)


def ask_question(builder: ResponseBuilder, question: TalkQuestion) -> None:
    _open_question(builder.lesson, builder.state, question)
    builder.add_prompt()
    builder.state.prompt_lines = list(builder.response.lines)


def _open_question(lesson: LessonDefinition, state: DialogueState, question: TalkQuestion) -> None:
    talk = get_talk_state(state)
    talk.question = question
    talk.asked_ids += [question.id] if question.id else []
    talk.asked_texts.append(question.text.en)
    upcoming = islice(iter_next_questions(lesson, state, TalkTurn()), UPCOMING_QUESTION_COUNT)
    talk.upcoming_ids = [question.id for question in upcoming if question.id]
    state.reset_step()


def start_conversation(lesson: LessonDefinition, state: DialogueState) -> None:
    """Open the first question of `state.talk.topic_id`, or keep the open one if the learner has their own subject."""
    talk = get_talk_state(state)
    turn, talk.topic_question_count = TalkTurn(topic_id=talk.topic_id), 1
    _open_question(lesson, state, talk.question if talk.subject else next(iter_next_questions(lesson, state, turn)))


def end_conversation(builder: ResponseBuilder, is_time_up: bool) -> None:
    builder.response.action, builder.state.mode = "scene_end", "completed"
    if is_time_up:
        builder.add_system_phrase("time_is_up")
