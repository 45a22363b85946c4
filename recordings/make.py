"""Synthesizes the demo recordings from script.toml with the Piper voice "john".

    uv run python -m voice_tutor.recordings.make

Piper is non-deterministic, so each line is synthesized until both recognizers transcribe it
verbatim, including its grammar errors. An existing recording that passes this check is kept.
"""

from contextlib import closing
from pathlib import Path

from voice_tutor.config import get_models_directory
from voice_tutor.inference.model_store import ModelStore
from voice_tutor.nlp.text.normalization import normalize_text
from voice_tutor.session.recognition import Recognizers
from voice_tutor.speech.audio import SAMPLE_RATE, AudioWriter, read_audio
from voice_tutor.speech.tts.piper import PiperSynthesizer, resolve_voice_path
from voice_tutor.terminal.demo import load_demo_scripts

MAX_ATTEMPTS, TRANSCRIPT_MIN_LOG_PROBABILITY, MAX_CTC_RATIO_PER_LETTER = 40, -0.35, 0.3


def is_recognized_verbatim(path: Path, text: str, recognizers: Recognizers) -> bool:
    if not path.exists():
        return False
    utterance = recognizers.recognize_recording(read_audio(path))
    is_verbatim = normalize_text(utterance.text) == normalize_text(text) and utterance.has_min_confidence(
        TRANSCRIPT_MIN_LOG_PROBABILITY
    )
    return is_verbatim and bool(
        utterance.emissions and utterance.emissions.compute_ratio_per_character(text) < MAX_CTC_RATIO_PER_LETTER
    )


def synthesize_recording(text: str, path: Path, synthesizer: PiperSynthesizer, recognizers: Recognizers) -> None:
    for _ in range(MAX_ATTEMPTS):
        if is_recognized_verbatim(path, text, recognizers):
            return
        with closing(AudioWriter(path)) as writer:
            writer.write(0.6 * synthesizer.synthesize_text(text, 1.1).resample_to(SAMPLE_RATE))
    raise SystemExit(f"{text!r} was never heard clearly. Reword it in script.toml.")


def main() -> None:
    store = ModelStore(get_models_directory())
    synthesizer, recognizers = (
        PiperSynthesizer(resolve_voice_path(store, "john")),
        Recognizers.from_store(store, "base", "cpu"),
    )
    for scene_id, steps in load_demo_scripts().items():
        output_directory = Path(__file__).parent / scene_id
        output_directory.mkdir(exist_ok=True)
        for step_id, attempt_texts in steps.items():
            for attempt_index, text in enumerate(attempt_texts):
                if text:
                    synthesize_recording(
                        text, output_directory / f"{step_id}-{attempt_index}.opus", synthesizer, recognizers
                    )


if __name__ == "__main__":
    main()
