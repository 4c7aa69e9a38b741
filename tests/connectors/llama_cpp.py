"""llama.cpp's server with SmolLM2-135M-Instruct, converted from its makers' weights."""

import json
import os
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from support import eventually, free_port

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


def weights(path):
    """The tensors of a safetensors file of bfloat16, which is the upper half of a float32."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            first, end = entry["data_offsets"]
            halves = np.frombuffer(data[start + first : start + end], "<u2")
            yield name, (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])


def convert(folder, target):
    config, tokenizer = (
        json.loads((folder / name).read_text()) for name in ("config.json", "tokenizer.json")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if it in special else kinds.NORMAL for it in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in weights(folder / "model.safetensors"):
        # llama.cpp rotates neighbouring elements of a head, where these weights pair its halves.
        if count := heads.get(name.split(".")[-2]):
            tensor = (
                tensor.reshape(count, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            )
        tensor = tensor.astype(np.float16) if tensor.ndim == 2 else tensor
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


class LlamaServer:
    def __init__(self):
        folder = Path(snapshot_download(NAME, allow_patterns=["*.json", "model.safetensors"]))
        model = folder / "converted.gguf"
        if not model.exists():
            convert(folder, draft := folder / f"{os.getpid()}.draft")
            draft.rename(model)
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        flags = f"--host 127.0.0.1 --port {port} -c 512 -np 1 -t 1 --embeddings --pooling mean"
        self.process = subprocess.Popen(
            ["llama-server", "-m", model, "--log-disable", *flags.split()]
        )
        eventually(self.is_ready, True)

    def is_ready(self):
        assert self.process.poll() is None
        with suppress(OSError), urllib.request.urlopen(f"{self.url}/health"):
            return True

    def close(self):
        self.process.kill()
        self.process.wait()
