"""Computes unit-length sentence embeddings with MiniLM."""

import hashlib
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import numpy.typing as npt

from voice_tutor.inference.scheduler import create_onnx_session, yield_to_other_jobs

Vector = npt.NDArray[np.float32]
MAX_TOKENS = 128


class Embedder:
    def __init__(self, directory: Path) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)
        self._session = create_onnx_session(directory / "model_quantized.onnx", 1)
        self._cache_directory = directory / "examples"
        self.embed_text = lru_cache(maxsize=4096)(self._compute_embedding)

    def _compute_embedding(self, normalized_text: str) -> Vector:
        yield_to_other_jobs()
        # Not batched: quantization is per batch, so inputs would affect each other's embeddings.
        token_ids = np.array([self._tokenizer.encode(normalized_text).ids], np.int64)
        inputs = {"input_ids": token_ids, "attention_mask": np.ones_like(token_ids)}
        hidden_states = self._session.run(None, inputs | {"token_type_ids": np.zeros_like(token_ids)})[0][0]
        embedding = hidden_states.mean(axis=0)
        return np.asarray(embedding / np.linalg.norm(embedding))

    def embed_examples(self, examples: list[str]) -> Vector:
        """Return one row per example, cached on disk because a scene has about 1,000 examples."""
        if len(examples) == 1:  # may be a learner's sentence, which must not be cached on disk
            return self._compute_embedding(examples[0])[None]
        digest = hashlib.sha256("\n".join(examples).encode()).hexdigest()
        path = self._cache_directory / f"{digest[:24]}.npy"
        with suppress(OSError, ValueError, EOFError):
            return np.asarray(np.load(path))
        embeddings = np.stack([self._compute_embedding(example) for example in examples])
        with suppress(OSError):  # a read-only model directory only slows startup
            self._cache_directory.mkdir(exist_ok=True)
            temporary_path = path.with_suffix(f".{os.getpid()}.npy")
            np.save(temporary_path, embeddings)
            temporary_path.replace(path)
        return embeddings
