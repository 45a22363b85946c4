"""Measure spoken requests for Mandarin words, and how often accented English is taken for Chinese.

    python -m benchmarks.spoken_chinese DATASET_DIRECTORY [--split tuning] [--words N] [--readings N] [--forms ...]

Words and English speakers are split in half by a hash of their names. The Mandarin, including 怎么 and 说, is
one real speaker's separate recordings, joined. The English around it is synthetic. Every second request is
resampled to another pitch and speed, and gets white noise.
"""

import argparse
import asyncio
import hashlib
import json
from collections import Counter
from pathlib import Path

import numpy as np
import soxr

from tests.support.lessons import load_assessor, load_lesson, load_speech_models, scale_to_dbfs, synthesize_speech
from voice_tutor.content import dictionary
from voice_tutor.dialogue.state import DialogueState
from voice_tutor.inference.scheduler import get_scheduler
from voice_tutor.nlp.text.normalization import is_chinese
from voice_tutor.session.recognition import RecognitionService
from voice_tutor.speech.audio import SAMPLE_RATE, make_silence, read_audio
from voice_tutor.speech.vad.segmenter import concatenate_segments, segment_recording

SCENE_ID = "hotel"
LEVEL_DBFS, NOISE_DBFS = -22, -48
VOICES = "kristin", "john", "ljspeech"
GAPS_S = 0.02, 0.06, 0.15, 0.3
STRETCH_FACTORS = 1.2, 0.88, 1.1
TEMPLATES = {
    "chinese": ["{}|怎么|说"],
    "english": ["How do you say|{}"],
    "sentence": [
        "I lost my|{}",
        "I want to buy a|{}",
        "Where is the|{}",
        "I need some|{}|for my friend.",
        "Do you have|{}|here?",
        "What is|{}|in English?",
        "I don't like the|{}",
        "My|{}|is not good.",
    ],
}


def hash_name(name):
    return hashlib.sha256(name.encode()).digest()


def build_request(directory, template, word, index):
    parts = []
    for text in template.format(word).split("|"):
        if is_chinese(text):
            samples = read_audio(directory / f"{text}.mp3")
            first, *_, last = np.flatnonzero(np.abs(samples) > 0.02 * np.abs(samples).max())
            samples = samples[first:last]
        else:
            samples = synthesize_speech(text, VOICES[index % len(VOICES)])
        parts += [make_silence(GAPS_S[index % len(GAPS_S)] * (text != "说")), scale_to_dbfs(samples, LEVEL_DBFS)]
    samples = np.concatenate([*parts, make_silence(0.2)])
    if index % 2 == 0:
        return samples
    samples = soxr.resample(samples, SAMPLE_RATE, SAMPLE_RATE * STRETCH_FACTORS[index // 2 % len(STRETCH_FACTORS)])
    return samples + scale_to_dbfs(np.random.default_rng(index).normal(size=len(samples)), NOISE_DBFS)


async def assess_recording(samples, index):
    """Run both recognition passes that precede a reply, at one of the scene's steps."""
    service = RecognitionService(get_scheduler(), load_speech_models().recognizers, load_assessor(SCENE_ID))
    steps, (segments, tail) = load_lesson(SCENE_ID).scene.steps, segment_recording(samples)
    if not segments:
        return None
    analysis = await service.analyze_segments(segments, state := DialogueState(0, steps[index % len(steps)].id))
    if analysis.verification_timing == "before":
        analysis = await service.reanalyze_with_audio(
            analysis, np.concatenate([concatenate_segments(segments), tail]), state
        )
    return analysis.assessment


def count_decodings(counts):
    """Count the Mandarin model's short passes, and the full decodings that follow them."""
    mandarin = load_speech_models().recognizers.mandarin
    decode_span = mandarin.decode_span

    def decode_and_count(*arguments):
        decoding = decode_span(*arguments)
        counts.update(language_checks=1, decodings=decoding is not None)
        return decoding

    mandarin.decode_span = decode_and_count


async def measure_requests(directory, words, form):
    totals = Counter()
    for index, word in enumerate(words):
        template = TEMPLATES[form][index % len(TEMPLATES[form])]
        assessment = await assess_recording(build_request(directory, template, word, index), index)
        actual = {act.entry.word for act in assessment.acts if act.entry} if assessment else set()
        entries = (dictionary.list_translations(text, SCENE_ID) for text in (word, word.removesuffix("儿")))
        expected = {entry.word for entry in next(filter(None, entries), [])}
        outcome = "right" if actual and actual <= expected else "other_word" if actual else "no_word"
        totals.update([outcome, f"right_{'altered' if index % 2 else 'clean'}"] if outcome == "right" else [outcome])
        if outcome != "right":
            print(form, word, assessment and assessment.text, actual, flush=True)
    print(json.dumps({"form": form, "requests": len(words), **totals}), flush=True)


async def measure_readings(directory, rows):
    counts, totals = Counter(), Counter(taken_for_chinese=0)
    count_decodings(counts)
    for index, row in enumerate(rows):
        counts.clear()
        assessment = await assess_recording(read_audio(directory / row["file"]), index)
        totals.update({name: 1 for name, count in counts.items() if count})
        if assessment and is_chinese(assessment.text):
            totals.update(taken_for_chinese=1)
            print(row["file"], row["text"], assessment.text, flush=True)
    print(json.dumps({"readings": len(rows), "speakers": len({row["speaker"] for row in rows}), **totals}))


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset_directory", type=Path)
    parser.add_argument("--split", choices=["tuning", "held-out"], default="held-out")
    parser.add_argument("--words", type=int, default=120)
    parser.add_argument("--readings", type=int, default=300)
    parser.add_argument("--forms", nargs="*", choices=TEMPLATES, default=list(TEMPLATES))
    args = parser.parse_args()
    load_speech_models().recognizers.mandarin.start_download().join()

    def is_in_split(name):
        return hash_name(name)[0] % 2 == (args.split == "held-out")

    directory = args.dataset_directory / "mandarin-words"
    words = {path.stem for path in directory.glob("*.mp3")} - {"怎么", "说"}
    for form in args.forms:
        await measure_requests(directory, sorted(filter(is_in_split, words), key=hash_name)[: args.words], form)
    directory = args.dataset_directory / "accented-speech"
    rows = map(json.loads, (directory / "manifest.jsonl").read_text().splitlines())
    rows = sorted((row for row in rows if is_in_split(row["speaker"])), key=lambda row: hash_name(row["file"]))
    await measure_readings(directory, rows[: args.readings])


if __name__ == "__main__":
    asyncio.run(main())
