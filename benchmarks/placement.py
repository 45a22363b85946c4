"""Compare the level estimator with the examiners' levels of the held-out speakers in learner-speech.tsv.

    python -m benchmarks.placement DATA_DIRECTORY [--whisper SPEAKER_COUNT]

With --whisper, Piper reads the first 300 words of speakers from across the levels, and Whisper transcribes them.
Fillers and repetitions are left out, because Piper spells "mmm" letter by letter.
"""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
from voice_tutor.models.train_level_estimator import compute_spearman, load_speakers, take_words

from tests.support.lessons import load_speech_models, synthesize_speech
from voice_tutor.domain.learner_profile import get_level_for_score, select_next_level
from voice_tutor.nlp.level.estimator import estimate_level
from voice_tutor.nlp.text.transcripts import split_fluent_sentences

MAX_ANSWER_WORDS = 30


def take_verbatim_words(utterances, word_count):
    return utterances[: len(take_words([utterance.split() for utterance in utterances], word_count))]


def take_fluent_words(utterances, word_count):
    return list(map(" ".join, take_words(split_fluent_sentences(utterances), word_count)))


def report_agreement(label, levels, transcripts):
    estimates = list(map(estimate_level, transcripts))
    scores, ranges = np.array([item.score for item in estimates]), np.array([item.score_range for item in estimates])
    samples = np.random.default_rng(0).integers(len(levels), size=(1000, len(levels)))
    low, high = np.percentile([compute_spearman(scores[sample], levels[sample]) for sample in samples], [2.5, 97.5])
    same_level = np.mean(
        [item.level == get_level_for_score(level) for item, level in zip(estimates, levels, strict=True)]
    )
    print(
        f"{label}: Spearman {compute_spearman(scores, levels):.3f} ({low:.2f} to {high:.2f}),"
        f" rounded score within one {np.mean(abs(scores.round() - levels) <= 1):.0%}, same CEFR level {same_level:.0%},"
        f" inside the range {np.mean((ranges[:, 0] <= levels) & (levels <= ranges[:, 1])):.0%}"
    )


def report_level_changes(speakers):
    """Count the moves from a correct and from the default level, with an error rate that prevents none."""
    counts = Counter()
    for examiner_score, utterances in speakers:
        level, score = get_level_for_score(examiner_score), estimate_level(take_fluent_words(utterances, 600)).score
        counts[f"{level} speakers"] += 1
        counts["moved from the correct level"] += select_next_level(level, score, 0.5) != level
        counts[f"{level} speakers moved from A2"] += select_next_level("A2", score, 0.5) != "A2"
    print(dict(sorted(counts.items())))


def report_whisper_shift(speakers, speaker_count):
    whisper, speakers, shifts = load_speech_models().recognizers.whisper, sorted(speakers), []
    for index in np.linspace(0, len(speakers) - 1, speaker_count).round().astype(int):
        level, utterances = speakers[index][0], take_fluent_words(speakers[index][1], 300)
        answers = [""]  # of several utterances each, so that Whisper decides where the sentences end
        for utterance in utterances:
            answers += [""] * (len(f"{answers[-1]} {utterance}".split()) > MAX_ANSWER_WORDS and bool(answers[-1]))
            answers[-1] += f"{utterance}. "
        transcripts = [whisper.transcribe_audio(synthesize_speech(answer)).text for answer in answers]
        before, after = estimate_level(utterances), estimate_level(transcripts)
        shifts.append(after.score - before.score)
        print(f"examiners {level}: {before.score:.2f} {before.level} -> {after.score:.2f} {after.level}", flush=True)
    sizes = np.abs(shifts)
    print(f"shift: mean {np.mean(shifts):+.2f}, mean absolute {sizes.mean():.2f}, largest {sizes.max():.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--whisper", type=int, metavar="SPEAKER_COUNT")
    args = parser.parse_args()
    speakers = load_speakers(args.data_directory, "test")
    if args.whisper:
        report_whisper_shift(speakers, args.whisper)
        return
    levels = np.array([level for level, _ in speakers])
    report_agreement("300 verbatim words", levels, [take_verbatim_words(item, 300) for _, item in speakers])
    for word_count in 100, 300, 600:
        report_agreement(f"{word_count} words", levels, [take_fluent_words(item, word_count) for _, item in speakers])
    report_level_changes(speakers)


if __name__ == "__main__":
    main()
