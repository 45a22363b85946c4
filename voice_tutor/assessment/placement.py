"""Rates a learner's answers, and words the estimate with the `[result]` texts of prompts/placement.toml."""

from voice_tutor.content.toml_files import load_prompt_file
from voice_tutor.domain.learner_profile import LEVEL_CONFIGS, get_level_for_score
from voice_tutor.domain.placement import ABOVE_B1_SCORE, MIN_PLACEMENT_WORDS, PlacementResult
from voice_tutor.domain.scene import LocalizedText
from voice_tutor.nlp.level.estimator import estimate_level


def rate_answers(answers: list[str], language: str) -> PlacementResult:
    """Return the result for `answers`. It has Chinese too if `language` is "zh"."""
    estimate, templates, levels = estimate_level(answers), load_prompt_file("placement")["result"], list(LEVEL_CONFIGS)
    low, high = map(get_level_for_score, estimate.score_range)
    values = {"level": estimate.level, "low": low, "high": high, "count": estimate.word_count}

    def render_text(key: str) -> LocalizedText:
        english, chinese = (text.format(minimum=MIN_PLACEMENT_WORDS, **values) for text in templates[key])
        return LocalizedText(en=english, zh=chinese if language == "zh" else "")

    if not estimate.has_enough_words:
        return PlacementResult(None, render_text("too_few_words"), None, [], render_text("disclaimer"))
    range_key = "range_open" if estimate.score_range[1] >= ABOVE_B1_SCORE else "range_one" if low == high else "range"
    measure_levels = sorted(
        estimate.measure_levels.items(), key=lambda item: abs(levels.index(item[1]) - levels.index(estimate.level))
    )
    return PlacementResult(
        estimate.level,
        render_text("level_or_higher" if estimate.score >= ABOVE_B1_SCORE else "level"),
        render_text(range_key),
        [render_text(f"{measure}_{level}") for measure, level in measure_levels],
        render_text("disclaimer"),
    )
