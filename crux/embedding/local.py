"""A small model that runs in this process, on ONNX Runtime."""

import hashlib
import os
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from crux.embedding.embedder import Embedder
from crux.errors import EmbedderFailed

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_DIGEST = "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"
_MODELS = "onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"
_TOKENIZER = "tokenizer.json"
_TOKENS = 256  # the window that MiniLM is published with


class LocalEmbedder(Embedder):
    """MiniLM from Hugging Face, or a mean-pooled model from a folder. It loads on first use."""

    def __init__(self, folder: str | None = None) -> None:
        for module in "onnxruntime", "tokenizers", "huggingface_hub":
            if not find_spec(module):
                raise EmbedderFailed(
                    f"the local embedder needs {module}; install Crux with its `embed` extra"
                )
        self._files: tuple[str, str] | None = None
        name, tokens = "local", _TOKENS
        if folder is not None:
            folder = os.path.abspath(os.path.expanduser(folder))
            self._files = _files_in(Path(folder))
            name, tokens = _name_of(self._files[0]), _window_of(Path(folder))
        super().__init__(self._embed, name=name, window=tokens - 2, batch=256)  # two mark its ends
        self.recipe = {"kind": "local", "folder": folder}
        self._loaded: tuple[Any, Any] | None = None

    def size(self, text: str) -> int:
        return len(self._tokens(text, add_special_tokens=False))

    def _tokens(self, text: str, **options: Any) -> Any:
        # A "[SEP]" in the text stays text.
        return self._load()[0].encode(
            text, padding=None, truncation=None, encode_special_tokens=True, **options
        )

    def _embed(self, texts: list[str]) -> list[Any]:
        # One text to a run. A quantised model scales by the whole batch, so a text's vector would
        # depend on its neighbours; threads make up the speed.
        if len(texts) < 8:
            return list(map(self._vector, texts))
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(min(os.cpu_count() or 1, 8), "crux-embed") as pool:
            return list(pool.map(self._vector, texts))

    def _vector(self, text: str) -> Any:
        import numpy as np

        session, ids = self._load()[1], np.array([self._tokens(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        feed = {each.name: inputs[each.name] for each in session.get_inputs()}
        return session.run(None, feed)[0][0].mean(0)

    def _load(self) -> tuple[Any, Any]:
        with self._loading:
            if self._loaded is None:
                try:
                    self._loaded = _start(self.name, *self._files or _download())
                except Exception as error:
                    raise EmbedderFailed(
                        f"cannot load the local model ({type(error).__name__}: {error}); without a "
                        f"network, put a copy of {REPOSITORY} in a folder and use 'local:FOLDER'"
                    ) from error
            return self._loaded


@lru_cache(maxsize=4)  # by name, which stands for the content: many handles share one model
def _start(name: str, model: str, tokenizer: str) -> tuple[Any, Any]:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # it is on by default, and read on import
    import onnxruntime
    import tokenizers

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # faster for one short text, and it survives a fork
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return tokenizers.Tokenizer.from_file(tokenizer).compile(), session


def _download() -> tuple[str, str]:
    """With a progress bar. Since the revision is a commit, a cached file needs no network."""
    from huggingface_hub import hf_hub_download

    return (
        str(hf_hub_download(REPOSITORY, _MODELS[0], revision=REVISION)),
        str(hf_hub_download(REPOSITORY, _TOKENIZER, revision=REVISION)),
    )


def _files_in(folder: Path) -> tuple[str, str]:
    models = [folder / name for name in _MODELS if (folder / name).is_file()]
    if not models or not (folder / _TOKENIZER).is_file():
        raise EmbedderFailed(f"{folder} must hold {_TOKENIZER} and one of {', '.join(_MODELS)}")
    return str(models[0]), str(folder / _TOKENIZER)


def _name_of(model: str) -> str:
    """By its content, so that a model is the same wherever it lies."""
    with open(model, "rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return "local" if digest == _DIGEST else f"local:{digest[:12]}"


class _Settings(msgspec.Struct):
    max_seq_length: int = _TOKENS


def _window_of(folder: Path) -> int:
    if not (path := folder / "sentence_bert_config.json").is_file():
        return _TOKENS
    try:
        return msgspec.json.decode(path.read_bytes(), type=_Settings).max_seq_length
    except ValueError as error:
        raise EmbedderFailed(f"cannot read {path}: {error}") from None
