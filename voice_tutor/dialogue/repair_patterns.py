"""Responds to the dialogue acts that answer no step. The patterns are the same in every scene."""

from voice_tutor.dialogue import world
from voice_tutor.dialogue.order import describe_option
from voice_tutor.dialogue.response_builder import ResponseBuilder
from voice_tutor.dialogue.state import render_localized_text
from voice_tutor.domain.dialogue_acts import QUESTION_TYPES, WORD_REQUEST_TYPES, DialogueAct
from voice_tutor.domain.events import ResponseLine
from voice_tutor.domain.grammar_errors import GrammarError
from voice_tutor.domain.lesson import format_list
from voice_tutor.domain.scene import split_sentences

MAX_SPOKEN_EXPLANATIONS = 2
MAX_OFFERED_OPTIONS = 4
MAX_UNSETTLED_TURNS = 2  # before a reference answer. "I don't know" uses them all


def respond_to_act(builder: ResponseBuilder, act: DialogueAct) -> None:
    builder.state.focused_things = act.things or builder.state.focused_things
    if act.type in WORD_REQUEST_TYPES:
        _explain_word(builder, act)
        if act.translated_sentence:
            builder.add_example_sentence("word_sentence", act.translated_sentence)
    elif act.type == "feedback":
        _give_feedback(builder)
    elif act.replies:
        builder.add_reaction(act.replies, "news")
    elif act.type == "total" and "total" in builder.template_values:
        builder.add_pattern("world_total")
    elif statements := world.describe_things(builder.scene, act.type, act.things, builder.template_values):
        for statement in statements:
            builder.add_pattern(f"world_{statement.phrase_key}", **statement.values)
    elif act.type == "options" and (options := _get_options(builder)):
        builder.add_pattern("world_options", names=format_list([*options.values()]))
    elif act.type != "answer":
        keys = (
            f"reply_{act.type}_{act.sentiment}",
            f"reply_{act.type}",
            "reply_question" if act.type in QUESTION_TYPES else "noted",
        )
        builder.add_pattern(next(key for key in keys if key in builder.lesson.phrases))


def ask_narrower_question(builder: ResponseBuilder, acts: list[DialogueAct]) -> None:
    """Follow `acts`, which left the step open, with the remaining options or an easier question, if there is one."""
    state, step = builder.state, builder.current_step
    state.rejected_options += [option for act in acts for option in act.rejected_options]
    if any(act.type in QUESTION_TYPES or act.type == "social" for act in acts):
        return
    is_unsure = any(act.type == "unsure" for act in acts)
    state.unsettled_count += MAX_UNSETTLED_TURNS if is_unsure else 1
    if options := _get_options(builder):
        state.offered_option = next(iter(options)) if len(options) == 1 else ""
        builder.add_pattern(
            "offer_one" if len(options) == 1 else "offer_several",
            "prompt",
            names=format_list([*options.values()], "or"),
        )
    elif step.meaning and step.meaning.en.endswith("?") and is_unsure:
        builder.add_role_line(
            split_sentences(render_localized_text(builder.scene, state, step.meaning).en)[-1:], "prompt"
        )


def _get_options(builder: ResponseBuilder) -> dict[str, str]:
    """Return the name of each option of the current slot that is neither refused nor rejected, if they are few."""
    scene, state, name = builder.scene, builder.state, builder.current_step.detail
    options = [
        option
        for option in (scene.details[name].options if name else ())
        if option
        and option not in state.rejected_options
        and not world.find_refusal(scene, name, option, builder.template_values)
    ]
    return {option: describe_option(scene, name, option) for option in options if len(options) <= MAX_OFFERED_OPTIONS}


def explain_errors(builder: ResponseBuilder, errors: list[GrammarError]) -> None:
    """Explain the first `errors`, or with none, that the sentence had to be rewritten."""
    explanations = list(map(builder.lesson.explain_error, errors[:MAX_SPOKEN_EXPLANATIONS])) or [
        (builder.lesson.phrases["explain_muddle"][0], builder.get_translation("explain_muddle"))
    ]
    builder.response.lines += [ResponseLine(english, "coach") for english, _ in explanations]
    builder.add_native_help(" ".join(dict.fromkeys(native for _, native in explanations if native)))


def _give_feedback(builder: ResponseBuilder) -> None:
    """Say whether the learner's last answer had an error."""
    retry, shown = builder.state.retry, builder.state.shown_correction
    if retry and retry.pending_assessment:
        builder.add_system_phrase("feedback_error")
        explain_errors(builder, retry.pending_assessment.errors)
    elif builder.state.talk and builder.state.talk.correction_timing == "end":
        builder.add_system_phrase("corrections_later")
    elif shown and not (shown.later_answer_count or shown.is_withdrawn):
        builder.add_system_phrase("feedback_error")
        explain_errors(builder, shown.correction.errors)
        builder.add_example_sentence("feedback_sentence", shown.correction.corrected_text)
    else:
        builder.add_system_phrase("feedback_unmatched" if retry else "feedback_correct")


def _explain_word(builder: ResponseBuilder, act: DialogueAct) -> None:
    if not (entry := act.entry):
        is_translation = act.type == "translation" and not act.is_guess
        builder.add_system_phrase("unknown_translation" if is_translation else "unknown_word")
        return
    builder.state.last_word = entry.word
    builder.response.dictionary_entries = [*builder.response.dictionary_entries, entry]
    if act.type == "spelling":
        letters = ", ".join(filter(str.isalpha, (act.text or entry.word).upper()))
        builder.add_system_phrase("word_spelling", word=act.text or entry.word, letters=letters)
    elif act.is_guess or (act.type == "meaning" and entry.definition):
        builder.add_system_phrase(
            "word_guess" if act.is_guess else "word_meaning", word=entry.word, definition=entry.definition
        )
    else:
        builder.add_system_phrase("word_translation", word=entry.word)
    if builder.lesson.profile.language == "zh":
        builder.response.native_help = f"{builder.response.native_help} {entry.word}：{entry.chinese}".strip()
