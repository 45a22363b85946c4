"""The texts and progress that the terminal and the page both display for a dialogue state."""

import math

from voice_tutor.dialogue.state import (
    DialogueState,
    get_phase,
    get_step_progress,
    get_template_values,
    render_localized_text,
)
from voice_tutor.domain.lesson import LessonDefinition
from voice_tutor.domain.scene import render_template, strip_pause_markers


class LessonViewModel:
    def __init__(self, lesson: LessonDefinition, state: DialogueState) -> None:
        scene, step, retry = lesson.scene, lesson.scene.get_step(state.step_id), state.retry
        self.setting = render_localized_text(scene, state, scene.setting)
        self.facts = [render_localized_text(scene, state, fact) for fact in scene.facts]
        self.goal = render_localized_text(scene, state, step.goal)
        self.progress = get_step_progress(scene, state)
        if state.talk:  # in minutes
            total_minutes = math.ceil(lesson.config.talk_s / 60)
            self.progress = min(int(state.talk.elapsed_s / 60), total_minutes), total_minutes
        # Empty after a cue, because the learner must find the correction.
        self.target_sentence = strip_pause_markers(retry.target_sentence) if retry and retry.reason != "cue" else ""
        shows_frame = get_phase(lesson, state) == "guided" and not retry
        self.frame = render_template(step.frame, get_template_values(scene, state)) if shows_frame else ""
