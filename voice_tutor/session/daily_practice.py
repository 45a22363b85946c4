"""Connects the planner of today's practice to a learner's records and to `SessionFactory`."""

from dataclasses import replace

from voice_tutor.content.topics import load_topics
from voice_tutor.dialogue.daily_practice import CARD_S, PartType, PracticePart, get_following_part, plan_next_part
from voice_tutor.domain.talk import TalkRequest
from voice_tutor.session.factory import SessionFactory, SessionPlan, count_due_items
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.practice_history import load_history


def select_part(factory: SessionFactory, learner: Learner, earliest: PartType | None, is_spoken: bool) -> PracticePart:
    """Return the next part of the learner's practice. `earliest` is as in `plan_next_part`."""
    query_args = factory.db, learner, factory.lesson_config, factory.clock()
    history = replace(load_history(*query_args), due_count=count_due_items(*query_args, is_spoken)[0])
    return plan_next_part(history, factory.get_learner_scenes(learner).list_outlines(), list(load_topics()), earliest)


def plan_part(
    factory: SessionFactory,
    learner: Learner,
    part: PracticePart,
    is_spoken: bool,
    seed: int | None = None,
    restart: bool = False,
) -> SessionPlan:
    if part.type == "scene":
        plan = factory.plan_lesson(
            learner, factory.get_learner_scenes(learner).load_scene(part.subject_id), seed, restart
        )
    elif part.type == "talk":
        plan = factory.plan_talk(learner, TalkRequest(part.subject_id), seed, restart)
        config = plan.lesson.config.model_copy(update={"talk_s": min(part.duration_s, plan.lesson.config.talk_s)})
        plan = replace(plan, lesson=replace(plan.lesson, config=config))
    elif review_plan := factory.plan_review(learner, is_spoken, max_card_count=int(part.duration_s // CARD_S)):
        plan = replace(review_plan, lesson=replace(review_plan.lesson, deadline=factory.clock() + part.duration_s))
    else:  # the last due item was removed after `part` was selected
        return plan_part(factory, learner, select_part(factory, learner, "scene", is_spoken), is_spoken, seed, restart)
    return replace(plan, lesson=replace(plan.lesson, is_last_activity=not get_following_part(part.type)))
