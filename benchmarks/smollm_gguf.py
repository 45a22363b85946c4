"""Convert a SmolLM2 chat model to a GGUF file for llama.cpp.

uv run --group dev --with gguf python -m benchmarks.smollm_gguf 360M smollm2.gguf
"""

import json
import sys
from pathlib import Path

import gguf
from huggingface_hub import hf_hub_download

from voice_tutor.inference.export.llama import load_bfloat16_tensors

SPECIAL_TOKEN_COUNT = 17


def interleave_rope_rows(weight, head_count):
    """Reorder rows for RoPE: llama.cpp rotates adjacent pairs, Hugging Face rotates halves."""
    return weight.reshape(head_count, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def main(model_size, output_path):
    def download_file(name):
        return Path(hf_hub_download(f"HuggingFaceTB/SmolLM2-{model_size}-Instruct", name))

    config, tokenizer, tokenizer_config = (
        json.loads(download_file(f"{name}.json").read_bytes()) for name in ("config", "tokenizer", "tokenizer_config")
    )
    head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(output_path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(head_counts["q_proj"])
    writer.add_head_count_kv(head_counts["k_proj"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    vocabulary, token_types = tokenizer["model"]["vocab"], gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(
        [
            token_types.CONTROL if token_id < SPECIAL_TOKEN_COUNT else token_types.NORMAL
            for token_id in range(len(vocabulary))
        ]
    )
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(tokenizer_config["chat_template"])

    tensor_name_map = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in load_bfloat16_tensors(download_file("model.safetensors")).items():
        module_name = name.split(".")[-2]
        weight = interleave_rope_rows(weight, head_counts[module_name]) if module_name in head_counts else weight
        quantization_type = gguf.GGMLQuantizationType["Q8_0" if weight.ndim == 2 else "F32"]
        writer.add_tensor(
            tensor_name_map.get_name(name, [".weight"]),
            gguf.quantize(weight, quantization_type),
            raw_dtype=quantization_type,
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()


if __name__ == "__main__":
    main(*sys.argv[1:])
