"""Builds a learner's session from a scene, an initial state, models and repositories."""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from cachetools import LRUCache

from voice_tutor.assessment.pipeline import Assessor
from voice_tutor.assessment.review import ReviewAssessor
from voice_tutor.assessment.talk import TalkAssessor
from voice_tutor.content.scene_catalog import SceneCatalog
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.content.topics import load_topics
from voice_tutor.content.translations import build_lesson_definition
from voice_tutor.dialogue.activities.review import (
    TransferQuestion,
    build_review_scene,
    build_shadowing_scene,
    build_word_drill_scene,
)
from voice_tutor.dialogue.activities.scene_selection import GreetingContext, build_scene_selection
from voice_tutor.dialogue.activity import get_activity
from voice_tutor.dialogue.daily_practice import rank_scenes
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.dialogue.talk import get_talk_state, start_conversation
from voice_tutor.domain.lesson import LessonConfig, LessonDefinition, format_error_types
from voice_tutor.domain.scene import Scene, Step
from voice_tutor.domain.scene_outline import SceneOutline
from voice_tutor.domain.speech_metrics import PracticeWord
from voice_tutor.domain.talk import TalkRequest, Topic
from voice_tutor.inference.scheduler import get_scheduler
from voice_tutor.nlp.gec import rule_engine
from voice_tutor.nlp.gec.corrector import add_explanations, compare_texts
from voice_tutor.nlp.guardrails.reply_validator import ReplyValidator
from voice_tutor.nlp.nlu.intent_index import CommonIntents
from voice_tutor.nlp.text_models import TextModels
from voice_tutor.session.learner_scenes import LearnerScenes
from voice_tutor.session.lesson import LessonSession, SessionObserver
from voice_tutor.session.placement_setup import add_placement_interview, load_placement_template
from voice_tutor.session.replay import EndedScene
from voice_tutor.session.talk_setup import can_resume_talk, create_talk_state
from voice_tutor.speech.audio import Samples
from voice_tutor.storage import learners, lessons, practice_words, review_cards, saved_words
from voice_tutor.storage.grammar_errors import filter_types_by_status, get_error_stats
from voice_tutor.storage.learners import Learner
from voice_tutor.storage.llm_calls import LlmCallRepository
from voice_tutor.storage.practice_history import load_history
from voice_tutor.storage.recordings import RecordingStore
from voice_tutor.storage.store import Database, Store
from voice_tutor.storage.transcripts import StoredTurn
from voice_tutor.storage.turns import TurnRepository

if TYPE_CHECKING:
    from voice_tutor.llm.router import LlmRouter

MAX_WORDS_PER_REVIEW = 3
ASSESSOR_CACHE_SIZE = 32  # about 5 MB each
ASSESSOR_CLASSES = {
    "review": ReviewAssessor,
    "words": ReviewAssessor,
    "shadowing": ReviewAssessor,
    "talk": TalkAssessor,
}


@dataclass(frozen=True)
class SessionPlan:
    learner: Learner
    lesson: LessonDefinition
    state: DialogueState
    source_scene: Scene | None = None  # the catalog's scene; None for generated scenes
    resumed_lesson_id: int | None = None
    learner_clips: dict[str, Samples] = field(default_factory=dict)  # by phrase


@dataclass(frozen=True)
class SceneModels:
    source_scene: Scene | None
    assessor: Assessor


@dataclass
class SessionFactory:
    store: Store
    data_directory: Path
    lesson_config: LessonConfig
    clock: Callable[[], float]
    models: TextModels
    llm: LlmRouter | None = None
    recordings: RecordingStore | None = None
    # Set if assessment runs on a cluster.
    remote_assessor_factory: Callable[[LessonDefinition], Assessor] | None = None
    keeps_stopped_scenes: bool = False  # whether a scene can be resumed after "stop"
    _scene_models_cache: LRUCache[tuple[str, str], SceneModels] = field(
        default_factory=lambda: LRUCache(ASSESSOR_CACHE_SIZE)
    )

    @property
    def db(self) -> Database:
        return self.store.db

    @property
    def catalog(self) -> SceneCatalog:
        return SceneCatalog(self.data_directory / "scenes")

    def get_learner_scenes(self, learner: Learner) -> LearnerScenes:
        return LearnerScenes(self.db, learner, self.catalog)

    def plan_nearest_offer(self, learner: Learner, nearest: Scene | Topic, draft_failure: str) -> SessionPlan:
        """Plan a scene selection that says `draft_failure` and then suggests `nearest`."""
        scenes = sorted(
            self._rank_scenes(learner), key=lambda scene: isinstance(nearest, Topic) or scene.id != nearest.id
        )
        context = GreetingContext("nearest_scene", draft_failure=draft_failure)
        if isinstance(nearest, Topic):
            context = replace(context, greeting_key="nearest_topic", topic_name=nearest.name)
        due_count = count_due_items(self.db, learner, self.lesson_config, self.clock(), is_spoken=False)[0]
        return self._plan_selection(learner, scenes, replace(context, due_count=due_count))

    def plan_scene_selection(self, learner: Learner, occasion: str, is_spoken: bool) -> SessionPlan:
        scenes = self._rank_scenes(learner)
        error_stats = get_error_stats(self.db, learner, self.lesson_config, self.clock())
        due_count = count_due_items(self.db, learner, self.lesson_config, self.clock(), is_spoken)[0]
        review_topics = format_error_types(
            load_prompt_file("phrases"), filter_types_by_status(error_stats, "review")[:2]
        )
        name = "" if learner.name == learners.DEFAULT_NAME else learner.name
        return self._plan_selection(learner, scenes, GreetingContext(occasion, name, due_count, review_topics))

    def _rank_scenes(self, learner: Learner) -> list[SceneOutline]:
        history = load_history(self.db, learner, self.lesson_config, self.clock())
        return rank_scenes(history, self.get_learner_scenes(learner).list_outlines())

    def _plan_selection(self, learner: Learner, scenes: list[SceneOutline], context: GreetingContext) -> SessionPlan:
        scene = build_scene_selection(load_prompt_file("lobby"), scenes, replace(context, can_draft=bool(self.llm)))
        lesson = replace(self._build_lesson(learner, scene), activity="lobby")
        return SessionPlan(learner, lesson, _create_initial_state(lesson))

    def plan_lesson(
        self, learner: Learner, scene: Scene, seed: int | None = None, restart: bool = False
    ) -> SessionPlan:
        scene_embeddings = self.models.compute_scene_embeddings(scene)
        state, resumed_lesson_id = lessons.load_initial_state(
            self.db, learner, scene, self.lesson_config, scene_embeddings, self.clock(), seed, restart
        )
        lesson = self._build_lesson(learner, scene.insert_elicitation_step(state.elicitation_step_id))
        return SessionPlan(learner, lesson, state, scene, resumed_lesson_id)

    def plan_talk(
        self, learner: Learner, request: TalkRequest, seed: int | None = None, restart: bool = False
    ) -> SessionPlan:
        template, config, timestamp = load_prompt_file("talk"), self.lesson_config, self.clock()
        if request.is_placement:
            template, request = load_placement_template(), replace(request, subject="", correction_timing="end")
        lesson = self._build_lesson(learner, Scene.model_validate(template["scene"]))
        lesson = replace(lesson, activity="talk", topics=load_topics(), phrases=lesson.phrases | template["phrases"])
        lesson = add_placement_interview(lesson) if request.is_placement else lesson
        earlier_ids = lessons.list_talk_question_ids(self.db, learner)
        state, resumed_lesson_id = lessons.find_resumable_talk(self.db, learner, lesson.scene, config, timestamp)
        if restart or not (state and can_resume_talk(state, request.subject)):
            state = replace(_create_initial_state(lesson), seed=random.randrange(1000) if seed is None else seed)
            state.talk = create_talk_state(request.subject, earlier_ids, state.seed, self.models)
            state.talk.correction_timing = "end" if learner.profile.corrections == "end" else config.talk_corrections
            resumed_lesson_id = None
        talk = get_talk_state(state)
        talk.correction_timing = request.correction_timing or talk.correction_timing
        talk.earlier_ids, talk.last_timestamp = earlier_ids, timestamp
        examples = [question.example.en for question in lesson.topics[talk.topic_id].questions]
        state.review_types, state.past_corrections = lessons.load_review_items(
            self.db, learner, config, self.models.embedder.embed_examples(examples), timestamp
        )
        state.cue_history = lessons.list_recent_cues(self.db, learner, config, timestamp)
        if not resumed_lesson_id:
            start_conversation(lesson, state)
        return SessionPlan(learner, lesson, state, resumed_lesson_id=resumed_lesson_id)

    def plan_review(self, learner: Learner, is_spoken: bool, max_card_count: int | None = None) -> SessionPlan | None:
        """Return None if no card or word is due. `max_card_count` defaults to `cards_per_review`."""
        timestamp, template = self.clock(), load_prompt_file("review")
        mastered_types = filter_types_by_status(
            get_error_stats(self.db, learner, self.lesson_config, timestamp), "mastered"
        )
        due_cards = review_cards.list_due_cards(
            self.db, learner, mastered_types, timestamp, max_card_count or self.lesson_config.cards_per_review
        )
        due_words = (
            practice_words.list_due_words(self.db, learner, timestamp)[:MAX_WORDS_PER_REVIEW] if is_spoken else []
        )
        due_saved_words = saved_words.list_due_words(self.db, learner, timestamp, MAX_WORDS_PER_REVIEW)
        if not (due_cards or due_words or due_saved_words):
            return None
        due_cards = [replace(card, correction=add_explanations(card.correction)) for card in due_cards]
        phrases = load_prompt_file("phrases") | template["phrases"]
        scene = build_review_scene(template, _load_transfer_questions(), due_cards, due_words, phrases, due_saved_words)
        lesson = replace(
            self._build_lesson(learner, scene),
            activity="review",
            phrases=phrases,
            cards_by_step={due_card.step_id: due_card for due_card in due_cards},
            words_by_step={word.step_id: word for word in due_words},
            saved_words_by_step={word.step_id: word for word in due_saved_words},
        )
        state = _create_initial_state(lesson)
        state.review_types = list(dict.fromkeys(card.correction.errors[0].type for card in due_cards))
        return SessionPlan(learner, lesson, state)

    def plan_word_practice(
        self, learner: Learner, target_words: list[PracticeWord], learner_clips: dict[str, Samples]
    ) -> SessionPlan:
        """Plan a drill of `target_words`. Words from before a resume have no audio clip."""
        target_words = [word if word.phrase in learner_clips else replace(word, end_s=0) for word in target_words]
        lesson = self._build_lesson(learner, build_word_drill_scene(load_prompt_file("review"), target_words))
        lesson = replace(lesson, activity="words", words_by_step={word.step_id: word for word in target_words})
        return SessionPlan(learner, lesson, _create_initial_state(lesson), learner_clips=learner_clips)

    def plan_shadowing(self, learner: Learner, ended_scene: EndedScene, turns: list[StoredTurn]) -> SessionPlan | None:
        """Return None if `turns` have no line to shadow. Slow, and does not access the database."""
        if not (sentences := ended_scene.list_shadowing_sentences(turns, self.models.corrector.is_correct)):
            return None
        scene = build_shadowing_scene(load_prompt_file("review"), sentences)
        phrases = {step.id: PracticeWord("", text) for step, text in zip(scene.steps, sentences, strict=False)}
        lesson = replace(self._build_lesson(learner, scene), activity="shadowing", words_by_step=phrases)
        return SessionPlan(learner, lesson, _create_initial_state(lesson))

    def load_scene_models(self, plan: SessionPlan) -> SceneModels:
        """Slow. Does not access the database, so it may run on an inference thread."""
        # An assessor loads the question bank itself, which keeps the bank out of each request to a cluster.
        lesson, key = replace(plan.lesson, topics={}), (plan.lesson.scene.id, plan.state.elicitation_step_id)
        is_reusable = plan.source_scene or lesson.activity == "talk"  # any other scene is built for one learner
        cached = self._scene_models_cache.get(key)
        if is_reusable and cached and cached.source_scene is plan.source_scene:
            return cached
        assessor = (
            self.remote_assessor_factory(lesson)
            if self.remote_assessor_factory
            else build_assessor(lesson, self.models)
        )
        scene_models = SceneModels(plan.source_scene, assessor)
        if is_reusable:
            self._scene_models_cache[key] = scene_models
        return scene_models

    def create_session(
        self, plan: SessionPlan, scene_models: SceneModels, observers: Sequence[SessionObserver]
    ) -> LessonSession:
        lesson, learner = plan.lesson, plan.learner
        turn_repository = llm_assistant = None
        if lesson.is_lesson:
            recordings = self.recordings if learner.profile.recordings and not learner.is_guest else None
            turn_repository = TurnRepository(
                self.store, learner, lesson, self.models.analyze_review_sentence, recordings, plan.resumed_lesson_id
            )
            turn_repository.keeps_stopped_scene = self.keeps_stopped_scenes
        if self.llm and (get_activity(lesson).uses_llm or lesson.activity == "lobby"):
            self.llm.start_warm_up()
        if self.llm and get_activity(lesson).uses_llm:
            from voice_tutor.session.llm_talk import TalkAssistant
            from voice_tutor.session.llm_turn import LlmAssistant

            call_repository = LlmCallRepository(self.store, learner, self.clock)
            assistant_class = TalkAssistant if lesson.activity == "talk" else LlmAssistant
            validator = ReplyValidator(lesson.scene, self.models)
            llm_assistant = assistant_class(self.llm, validator, call_repository, get_scheduler())
        assessor = scene_models.assessor.bind_learner(learner.name)
        session = LessonSession(lesson, plan.state, assessor, turn_repository, observers, self.clock, llm_assistant)
        session.learner_clips |= plan.learner_clips
        if plan.resumed_lesson_id:
            for event in lessons.list_retracted_errors(self.db, plan.resumed_lesson_id, plan.state):
                session.apply_amendment(event)
        return session

    def _build_lesson(self, learner: Learner, scene: Scene) -> LessonDefinition:
        return build_lesson_definition(scene, self.lesson_config, learner.profile, self.data_directory / "languages")


@cache
def _load_transfer_questions() -> list[TransferQuestion]:
    """A question practises the error patterns of its `wrong` examples."""
    return [
        TransferQuestion(
            step, {error.explanation.pattern for pair in step.answers[0].wrong for error in compare_texts(*pair)}
        )
        for step in map(Step.model_validate, load_prompt_file("questions")["questions"])
    ]


def build_assessor(lesson: LessonDefinition, models: TextModels) -> Assessor:
    rule_engine.warm_up()
    assessor_class = ASSESSOR_CLASSES.get(lesson.activity, Assessor)
    return assessor_class(lesson, CommonIntents(**load_prompt_file("common_intents")), models)


def count_due_items(
    db: Database, learner: Learner, lesson_config: LessonConfig, timestamp: float, is_spoken: bool
) -> tuple[int, float | None]:
    """Return the number of due items and the next due time. Practice words need `is_spoken`."""
    mastered_types = filter_types_by_status(get_error_stats(db, learner, lesson_config, timestamp), "mastered")
    card_count, next_due_at = review_cards.count_due_cards(db, learner, mastered_types, timestamp)
    saved_word_count, next_word_due_at = saved_words.count_due_words(db, learner, timestamp)
    due_count = card_count + saved_word_count + is_spoken * len(practice_words.list_due_words(db, learner, timestamp))
    return due_count, min(filter(None, [next_due_at, next_word_due_at]), default=None)


def _create_initial_state(lesson: LessonDefinition) -> DialogueState:
    return DialogueState(0, lesson.scene.steps[0].id, speed=lesson.profile.speed)
