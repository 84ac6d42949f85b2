"""Downloads a small Llama model, and writes it as GGUF. llama.cpp's own converter would need PyTorch.

It runs on the Python that `setup.py` installs: `convert.py REPOSITORY FILE`.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy
from huggingface_hub import snapshot_download
from safetensors import deserialize

folder = Path(snapshot_download(sys.argv[1], allow_patterns=["*.json", "model.safetensors"], ignore_patterns="*/*"))
config = json.loads((folder / "config.json").read_bytes())
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}

writer = gguf.GGUFWriter(sys.argv[2], "llama")
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_block_count(config["num_hidden_layers"])
writer.add_head_count(heads["q_proj"])
writer.add_head_count_kv(heads["k_proj"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_freq_base(config["rope_theta"])

tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
special = {token["content"] for token in tokenizer["added_tokens"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, tensor in deserialize((folder / "model.safetensors").read_bytes()):
    assert tensor["dtype"] == "BF16"  # The upper half of a float.
    values = (numpy.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4").reshape(tensor["shape"])
    if count := heads.get(name.split(".")[-2]):  # llama.cpp pairs neighbours for the rotary encoding, and not halves.
        values = values.reshape(count, 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
    writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
