"""Validates a scene's example sentences with the NLU and grammar checks that lessons use."""

from collections.abc import Iterator

from voice_tutor.assessment.interpreter import UtteranceInterpreter
from voice_tutor.assessment.step_matcher import TurnInput
from voice_tutor.assessment.utterance import Utterance
from voice_tutor.content.scene_validation import Diagnostic, KeyPath, iter_steps_with_paths
from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.content.translations import build_lesson_definition
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.domain.events import AnswerMatch, Assessment
from voice_tutor.domain.lesson import LessonConfig
from voice_tutor.domain.scene import Scene, Step, filter_renderable, render_template, strip_pause_markers
from voice_tutor.inference.scheduler import yield_to_other_jobs
from voice_tutor.nlp.gec.rule_engine import apply_rules
from voice_tutor.nlp.nlu.intent_index import CommonIntents, IntentIndex
from voice_tutor.nlp.nlu.slots import extract_slot
from voice_tutor.nlp.text.normalization import is_chinese, normalize_text
from voice_tutor.nlp.text_models import TextModels

MIN_DISTINCTIVE_WORDS = 4  # a shorter answer can legitimately match two steps
MAX_FULLY_CHECKED_EXAMPLES = 300
MIN_COMPETING_SIMILARITY = 0.65
MIN_SAME_STEP_SIMILARITY = 0.45


class ExampleValidator:
    def __init__(self, scene: Scene, models: TextModels) -> None:
        self._scene, self._models = scene, models
        self._trusted_texts = set(map(normalize_text, scene.trusted))
        self._has_many_examples = len(scene.get_correct_sentences()) > MAX_FULLY_CHECKED_EXAMPLES
        self._default_interpreter, self._intent_index = self._build_interpreter("")

    def iter_results(self) -> Iterator[Diagnostic | None]:
        """Yield the diagnostics, and None before each sentence, where a caller can suspend or cancel the check."""
        for key_path, step in iter_steps_with_paths(self._scene):
            is_elicitation_step = key_path[0] == "traps"
            interpreter = self._build_interpreter(step.id)[0] if is_elicitation_step else self._default_interpreter
            for index in range(len(step.answers)):
                yield from self._validate_answer(interpreter, (*key_path, "answers", index), step, index)
            for text in step.off_topic:
                yield None
                if _interpret_text(interpreter, text, step).matches:
                    message = f'"{text}" passes as an answer. Add more examples of right answers.'
                    yield Diagnostic((*key_path, "off_topic"), message, text)
        for index, side_question in enumerate(self._scene.side_questions):
            for text in side_question.examples:
                yield None
                key_path = ("side_questions", index, "examples")
                yield from self._check_grammar(key_path, text, text, "", is_reference_answer=False)
                assessment = _interpret_text(self._default_interpreter, text, self._scene.steps[0])
                if all(act.replies != side_question.reply for act in assessment.acts) and not assessment.matches:
                    yield Diagnostic(key_path, self._describe_mismatch(text, assessment), text)

    def _build_interpreter(self, elicitation_step_id: str) -> tuple[UtteranceInterpreter, IntentIndex]:
        common_intents = CommonIntents(**load_prompt_file("common_intents"))
        scene = self._scene.insert_elicitation_step(elicitation_step_id)
        index = IntentIndex(scene, common_intents, self._models.embedder)
        return UtteranceInterpreter(
            build_lesson_definition(scene, LessonConfig()), index, self._models.act_model
        ), index

    def _validate_answer(
        self, interpreter: UtteranceInterpreter, key_path: KeyPath, step: Step, answer_index: int
    ) -> Iterator[Diagnostic | None]:
        answer, versions = (
            step.answers[answer_index],
            list(map(self._scene.get_version, range(len(self._scene.versions)))),
        )
        reference_answers = filter_renderable([reference.en for reference in answer.models], versions[0])
        sentences = [
            ("models", text, render_template(strip_pause_markers(text), version))
            for text in reference_answers
            for version in versions
        ]
        sentences += [("examples", text, text) for text in answer.examples]
        sentences += [("wrong", corrected_text, corrected_text) for _, corrected_text in answer.wrong]
        slot = self._scene.details.get(step.detail)
        for key, source_text, text in dict.fromkeys(sentences):
            yield_to_other_jobs()  # a kiosk checks drafts while lessons run
            yield None
            field_path = (*key_path, key)
            yield from self._check_grammar(field_path, source_text, text, step.ask[0], key == "models")
            assessment = _interpret_text(interpreter, text, step)
            if AnswerMatch(step.id, answer_index) not in assessment.matches:
                yield Diagnostic(field_path, self._describe_mismatch(text, assessment, step), source_text)
            elif key == "examples" and not answer.stay and (competing_step := self._find_competing_step(text, step)):
                message = f'"{text}" lands on the step that asks "{competing_step.ask[0]}"'
                yield Diagnostic(field_path, f"{message} Move it there, or add more examples like it.", source_text)
            is_slot_optional = key != "models" or answer_index or step.only_when_asked
            if slot and not is_slot_optional and not extract_slot(slot, text, is_requested=True):
                message = f"\"{text}\" does not give the detail '{step.detail}'. Have it name one."
                yield Diagnostic(field_path, message, source_text)

    def _find_competing_step(self, text: str, step: Step) -> Step | None:
        """Return the other step that `text` would match if it were not an example of `step`."""
        normalized_text, embed = normalize_text(text), self._models.embedder.embed_text
        if len(normalized_text.split()) < MIN_DISTINCTIVE_WORDS or step.is_open_ended:
            return None
        step_index = self._scene.steps.index(step)
        scored_examples = zip(
            self._intent_index.compute_similarities(normalized_text, step_index),
            self._intent_index.intents[step_index].examples,
            strict=True,
        )
        if any(
            similarity >= MIN_SAME_STEP_SIMILARITY
            for similarity, example in scored_examples
            if example != normalized_text
        ):
            return None
        candidates = (
            other_step for other_step in self._scene.steps if other_step is not step and not other_step.is_open_ended
        )
        scored_steps = [
            (float(embed(normalize_text(candidate.answers[0].models[0].en)) @ embed(normalized_text)), candidate)
            for candidate in candidates
        ]
        best_similarity, competing_step = max(scored_steps, key=lambda pair: pair[0], default=(0, None))
        return competing_step if best_similarity >= MIN_COMPETING_SIMILARITY else None

    def _check_grammar(
        self, key_path: KeyPath, source_text: str, text: str, question: str, is_reference_answer: bool
    ) -> Iterator[Diagnostic]:
        """Report errors in `text`, which lessons treat as grammatical.

        In a scene with very many examples, they get the model only if a rule has flagged them.
        """
        if normalize_text(text) in self._trusted_texts or is_chinese(text):
            return
        if not is_reference_answer and self._has_many_examples and apply_rules(text, question) == text:
            return
        if (correction := self._models.corrector.correct_text(text, question)).errors:
            message = f'the judge would correct "{text}" to "{correction.corrected_text}"'
            yield Diagnostic(key_path, f"{message}. Mend it, or if it is right, list it in 'trusted'.", source_text)

    def _describe_mismatch(self, text: str, assessment: Assessment, step: Step | None = None) -> str:
        other_step_matches = [match for match in assessment.matches if not step or match.step_id != step.id]
        if assessment.command:
            return f"\"{text}\" is taken for the command '{assessment.command}'. Word it differently."
        if assessment.matches and not other_step_matches:
            actual_intent = f"answer {assessment.matches[0].answer_index + 1} of this step"
        elif other_step_matches:
            actual_intent = f"the step '{other_step_matches[0].step_id}'"
        elif assessment.is_resolved:
            actual_intent = "another side question" if not step else "a side question"
        else:
            return f'"{text}" is not understood. Add examples like it, or take it out.'
        return f'"{text}" lands on {actual_intent}. Keep it in one place, or word it differently.'


def _interpret_text(interpreter: UtteranceInterpreter, text: str, step: Step) -> Assessment:
    return interpreter.interpret_utterance(TurnInput(Utterance(text), DialogueState(0, step.id)))
