"""Runs wav2vec2 for CTC letter emissions every 20 ms, with far less language bias than Whisper."""

import json
from pathlib import Path

import numpy as np

from voice_tutor.inference.scheduler import THREAD_COUNT, create_onnx_session, yield_to_other_jobs
from voice_tutor.speech.asr.ctc import CTC_ALPHABET
from voice_tutor.speech.audio import SAMPLE_RATE, Samples

SPECIAL_TOKENS = {"_": "<pad>", " ": "|"}  # the model's names for the blank and the space
PADDING_SAMPLES = SAMPLE_RATE // 10
MAX_CHUNK_SAMPLES = 12 * SAMPLE_RATE  # needs about 20 MB per second of audio


class Wav2Vec2Model:
    def __init__(self, directory: Path, thread_count: int = THREAD_COUNT) -> None:
        self._session = create_onnx_session(directory / "model.onnx", thread_count)
        vocabulary = json.loads((directory / "vocab.json").read_bytes())
        self._symbol_indices = [vocabulary[SPECIAL_TOKENS.get(symbol, symbol.upper())] for symbol in CTC_ALPHABET]

    def compute_emissions(self, samples: Samples) -> tuple[Samples, Samples]:
        """Return per-frame log probabilities of `CTC_ALPHABET`, and per-frame hidden states."""
        padded = np.pad(samples, PADDING_SAMPLES)
        normalized = (padded - padded.mean()) / np.sqrt(padded.var() + 1e-7)
        chunks = np.array_split(normalized.astype(np.float32), -(-len(normalized) // MAX_CHUNK_SAMPLES))
        results = []
        for chunk in chunks:
            yield_to_other_jobs()
            results.append(self._session.run(None, {"samples": chunk[None, None]}))
        emissions, hidden_states = (np.hstack(parts)[0] for parts in zip(*results, strict=True))
        return emissions[:, self._symbol_indices], hidden_states
