"""Exports Whisper as a CTranslate2 model for faster-whisper, plus a faster ONNX decoder."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs
from faster_whisper import WhisperModel
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from voice_tutor.inference.export import whisper_decoder

SILENCE_STRIDE = 5


class _WeightLoader:
    def __init__(self, source: Path) -> None:
        self.tensors = load_file(source / "model.safetensors")

    def load_linear(self, spec: Any, *names: str) -> None:
        """Fill `spec` with the concatenated layers in `names`. A missing bias is zero."""
        weights = [self.tensors[f"{name}.weight"] for name in names]
        biases = [
            self.tensors.get(f"{name}.bias", np.zeros(len(weight), weight.dtype))
            for name, weight in zip(names, weights, strict=True)
        ]
        spec.weight, spec.bias = np.concatenate(weights), np.concatenate(biases)

    def load_norm(self, spec: Any, name: str) -> None:
        spec.gamma, spec.beta = self.tensors[f"{name}.weight"], self.tensors[f"{name}.bias"]

    def load_attention(self, spec: Any, name: str, *groups: str) -> None:
        """Each of `groups` lists the projections (q, k, v) that CTranslate2 fuses."""
        for layer, group in zip(spec.linear, [*groups, ["out"]], strict=True):
            self.load_linear(layer, *(f"{name}.{part}_proj" for part in group))


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _read_vocabulary(source: Path) -> list[str]:
    ids = Tokenizer.from_file(str(source / "tokenizer.json")).get_vocab()
    return sorted(ids, key=ids.__getitem__)


def convert_model(source: Path, target: Path) -> None:
    config, generation = _read_json(source / "config.json"), _read_json(source / "generation_config.json")
    weights = _WeightLoader(source)
    # The decoder is exported before CTranslate2 scales the tensors in place.
    whisper_decoder.export_decoder(weights.tensors, config, len(generation.get("lang_to_id", ())), target)
    spec = specs.WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )
    for stack, name in (spec.encoder, "model.encoder"), (spec.decoder, "model.decoder"):
        stack.position_encodings.encodings = weights.tensors[f"{name}.embed_positions.weight"]
        weights.load_norm(stack.layer_norm, f"{name}.layer_norm")
        for index, layer in enumerate(stack.layer):
            prefix = f"{name}.layers.{index}"
            weights.load_attention(layer.self_attention, f"{prefix}.self_attn", "qkv")
            weights.load_norm(layer.self_attention.layer_norm, f"{prefix}.self_attn_layer_norm")
            if stack is spec.decoder:
                weights.load_attention(layer.attention, f"{prefix}.encoder_attn", "q", "kv")
                weights.load_norm(layer.attention.layer_norm, f"{prefix}.encoder_attn_layer_norm")
            weights.load_linear(layer.ffn.linear_0, f"{prefix}.fc1")
            weights.load_linear(layer.ffn.linear_1, f"{prefix}.fc2")
            weights.load_norm(layer.ffn.layer_norm, f"{prefix}.final_layer_norm")
    weights.load_linear(spec.encoder.conv1, "model.encoder.conv1")
    weights.load_linear(spec.encoder.conv2, "model.encoder.conv2")
    embeddings = weights.tensors["model.decoder.embed_tokens.weight"]
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = embeddings

    tokens = _read_vocabulary(source)
    timestamps = [f"<|{step * 0.02:.2f}|>" for step in range(config["vocab_size"] - len(tokens))]
    spec.register_vocabulary(tokens + timestamps)
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.config.lang_ids = []
    spec.validate()
    spec.optimize("int8")
    spec.save(str(target))
    shutil.copy(source / "tokenizer.json", target)
    _save_silence(target)


def _save_silence(target: Path) -> None:
    """Save subsampled encoder states of 30 s of silence, which saves 1 s at each startup."""
    model = WhisperModel(str(target), "cpu", compute_type="int8")
    features = model.feature_extractor(np.zeros(model.feature_extractor.n_samples, np.float32), 0)
    states = np.array(model.encode(features))[0]
    np.save(target / "silence.npy", states[SILENCE_STRIDE - 1 :: SILENCE_STRIDE])
