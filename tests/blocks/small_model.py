"""A small chat model behind llama.cpp's server, which speaks OpenAI's API."""

import json
import os
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import gguf
import httpx
import numpy as np
from huggingface_hub import snapshot_download

REPOSITORY = os.environ.get("CRUX_TEST_MODEL", "HuggingFaceTB/SmolLM2-360M-Instruct")
CACHE = Path(__file__).parents[2] / ".tools"


@contextmanager
def serving(program):
    """Gives the endpoint's address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} -c 4096 -np 1 -t 1 --offline --no-webui".split()
    command = [program, "-m", converted(), *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not healthy(port):
                assert server.poll() is None, "llama-server did not start"
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


def healthy(port):
    with suppress(httpx.TransportError):
        return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success


def converted():
    """The publisher's weights as a GGUF file of 8-bit blocks, made once."""
    path = CACHE / f"{REPOSITORY.partition('/')[2]}.gguf"
    if not path.exists():
        CACHE.mkdir(exist_ok=True)
        folder = Path(snapshot_download(REPOSITORY, allow_patterns=["*.json", "*.safetensors"]))
        config = json.loads((folder / "config.json").read_text())
        writer = gguf.GGUFWriter(path.with_suffix(".part"), "llama")
        describe(writer, config, folder)
        add_weights(writer, config, folder)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        path.with_suffix(".part").rename(path)
    return path


def describe(writer, config, folder):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    tokenizer = json.loads((folder / "tokenizer.json").read_text("utf-8"))
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if each in special else kinds.NORMAL for each in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def add_weights(writer, config, folder):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with gguf.utility.SafetensorsLocal(folder / "model.safetensors") as tensors:
        for name, tensor in tensors.items():
            halves = tensor.mmap_bytes().view(np.uint16)  # bfloat16 is the top half of a float32
            weights = (halves.astype(np.uint32) << 16).view(np.float32).reshape(tensor.shape)
            if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring rows
                paired = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2)
                weights = paired.reshape(weights.shape)
            kind = gguf.GGMLQuantizationType["Q8_0" if weights.ndim == 2 else "F32"]
            name = names.get_name(name, try_suffixes=[".weight"])
            writer.add_tensor(name, gguf.quantize(weights, kind), raw_dtype=kind)
