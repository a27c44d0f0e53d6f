"""Any endpoint that speaks OpenAI's embeddings API, through the official SDK."""

import inspect
import os
from collections.abc import Callable
from typing import Any

from crux.embedding.embedder import Embedder
from crux.errors import CruxError, EmbedderFailed
from crux.namespaces import encode_name
from crux.twins import finish

_TIMEOUT_SECONDS = 60  # the SDK's own is ten minutes


class OpenAIEmbedder(Embedder):
    """`client` is an `OpenAI` or an `AsyncOpenAI`. By default the SDK's variables make one.

    `window` is in bytes, which no text has fewer of than tokens. It is 8,000 for OpenAI's own
    models, and for others 1,000, since many servers cut a longer text short without a word.
    """

    def __init__(
        self,
        model: str,
        *,
        client: Any = None,
        dimensions: int | None = None,
        window: int | None = None,
        batch: int = 128,
    ) -> None:
        encode_name(model, "model's name")
        if window is None:
            window = 8000 if model.startswith(("text-embedding-3", "text-embedding-ada")) else 1000
        name = f"openai:{model}/{dimensions}" if dimensions else f"openai:{model}"
        super().__init__(self._embed, name=name, window=window, batch=batch)
        self._endpoint = Endpoint(client, EmbedderFailed)
        self._options = {"model": model, **({"dimensions": dimensions} if dimensions else {})}
        endpoint = self._endpoint.client.base_url.copy_with(
            username=None, password=None, query=None
        )
        settings = {"window": window, "batch": batch, "endpoint": str(endpoint)}
        self.recipe = {"kind": "openai", **self._options, **settings}

    def _embed(self, texts: list[str]) -> list[list[float]]:
        response = self._endpoint.ask(lambda c: c.embeddings.create(input=texts, **self._options))
        return [item.embedding for item in sorted(response.data, key=lambda item: item.index)]


class Endpoint:
    """The SDK's client, sync or async, and made anew after a fork. Its troubles are a `failure`."""

    def __init__(self, client: Any, failure: type[CruxError]) -> None:
        self._failure = failure
        self._supplied = client is not None
        self._process = os.getpid()
        self.client = client or new_client(self._failure)

    def ask(self, call: Callable[[Any], Any]) -> Any:
        if self._process != os.getpid():  # it would read the answers to its parent's requests
            if self._supplied:
                raise self._failure(
                    "an OpenAI client shares its connections with the process that this one was "
                    "forked from; make the client, and what uses it, after the fork"
                )
            self.client, self._process = new_client(self._failure), os.getpid()
        response = call(self.client)
        return finish(response) if inspect.isawaitable(response) else response


def new_client(failure: type[CruxError], **options: Any) -> Any:
    try:
        import openai
    except ImportError:
        raise failure("OpenAI's API needs its SDK; install Crux with its `openai` extra") from None
    try:
        return openai.OpenAI(timeout=_TIMEOUT_SECONDS, **options)
    except openai.OpenAIError as error:
        raise failure(f"cannot make an OpenAI client: {error}") from None
