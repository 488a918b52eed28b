"""Convert a SmolLM2 model from the hub to an 8-bit GGUF file, with no PyTorch.

Run by `server.py` in an environment of its own: python convert.py REPO OUTPUT
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, in which the weights come)
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

EIGHT_BIT = gguf.GGMLQuantizationType.Q8_0


def read_json(repo, name):
    return json.loads(Path(hf_hub_download(repo, name)).read_bytes())


def write_shape(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def write_tokenizer(writer, repo, config):
    tokenizer = read_json(repo, "tokenizer.json")
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(read_json(repo, "tokenizer_config.json")["chat_template"])


def interleave(weights, heads):
    """llama.cpp rotates neighbouring rows of a head; the hub's layout pairs its two halves."""
    halves = weights.reshape(heads, 2, -1, weights.shape[1])
    return halves.swapaxes(1, 2).reshape(weights.shape)


def write_weights(writer, repo, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for hub_name, stored in load_file(hf_hub_download(repo, "model.safetensors")).items():
        weights = stored.astype("float32")
        if "q_proj" in hub_name:
            weights = interleave(weights, config["num_attention_heads"])
        elif "k_proj" in hub_name:
            weights = interleave(weights, config["num_key_value_heads"])
        name = names.get_name(hub_name, [".weight"])
        if weights.ndim == 1:
            writer.add_tensor(name, weights)
        else:
            writer.add_tensor(name, gguf.quantize(weights, EIGHT_BIT), raw_dtype=EIGHT_BIT)


def convert(repo, output):
    config = read_json(repo, "config.json")
    draft = output.with_suffix(".part")  # an interrupted run must not leave a model behind
    writer = gguf.GGUFWriter(draft, "llama")
    write_shape(writer, config)
    write_tokenizer(writer, repo, config)
    write_weights(writer, repo, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.replace(output)


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
