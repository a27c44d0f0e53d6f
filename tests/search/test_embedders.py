"""The local model, OpenAI's API, and what a store remembers of its embedder."""

import asyncio
import base64
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import crux
from crux.embedding import chunks, local
from crux.testing import WordEmbedder
from crux.testing.conformance.suite import keys, reaches

NOTES = {
    "pet": "My kitten sleeps on the sofa all day",
    "money": "The invoice is due at the end of the month",
    "trip": "We fly to Lisbon on Friday",
}


def fill(store):
    store.set_many({key: {} for key in NOTES}, texts=NOTES)


def best(store, text):
    return store.search(text, limit=1)[0].key


@pytest.fixture(scope="module")
def model():
    return local.LocalEmbedder()


@pytest.fixture
def folder(tmp_path):
    (folder := tmp_path / "model").mkdir()
    for file in local._download():
        shutil.copy(file, folder)
    return folder


class Endpoint(BaseHTTPRequestHandler):
    """Answers as OpenAI's reference describes, with the vectors in reverse order."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        vectors = WordEmbedder(request.get("dimensions", 48), synonyms={"cat": "kitten"})
        data = [
            {
                "object": "embedding",
                "index": at,
                "embedding": base64.b64encode(np.float32(v)).decode(),
            }
            for at, v in enumerate(vectors(request["input"]))
        ]
        status, answer = 200, {"object": "list", "model": request["model"], "data": data[::-1]}
        if self.server.failures:
            status = self.server.failures.pop()
            answer = {"error": {"message": f"refused {self.headers['authorization']}"}}
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def endpoint(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        server.requests, server.failures = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "sk-test-secret")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_the_local_model_finds_by_meaning(open_store, model):
    fill(store := open_store(embed=model))
    assert [best(store, q) for q in ("cat", "payment deadline", "travel plans")] == list(NOTES)


def test_a_vector_does_not_depend_on_the_rest_of_its_batch(model):
    texts = [f"note number {n}" for n in range(20)]
    assert (model(texts)[3] == model([texts[3]])[0]).all()


def test_the_end_of_a_text_far_past_the_window_is_found(model):
    with crux.open(embed=model) as store:
        fill(store)
        filler = "The committee noted the minutes of the previous meeting. " * 300
        store.set("long", {}, text=f"{filler}\n\n" + "Volcanoes erupt molten lava and ash. " * 40)
        [hit] = store.search("magma", mode="vector", limit=1, explain=True)
    assert hit.key == "long" and "lava" in hit.explanation.passage
    assert model.size(hit.explanation.passage) <= 254
    assert model.size("[SEP]") > 1


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab .\n北。😀", max_size=200), st.integers(4, 30))
def test_passages_fit_the_window_and_leave_out_only_white_space(text, window):
    cut = [text[a:b] for a, b in chunks.passages(text, window, lambda piece: len(piece.encode()))]
    assert all(0 < len(passage.encode()) <= window for passage in cut)
    assert "".join("".join(cut).split()) == "".join(text.split())


def test_every_process_uses_the_embedder_that_the_store_remembers(spawn, path, model):
    crux.open(path, embed=model).close()
    spawn("crux.open(path).set('pet', {}, text='My kitten sleeps all day')").finish()
    with crux.open(path, embed=False) as store:
        assert keys(store.search(vector=model(["cat"]))) == ["pet"]
        assert store.search("cat") == []


def test_documents_written_without_the_embedder_get_their_vectors(open_store, path):
    model = WordEmbedder(synonyms={"cat": "kitten"})
    store = open_store().namespace("notes")
    fill(store)
    before = store.get("pet")
    assert store.search("cat") == []
    embedding = store.with_embedder(model)
    assert best(embedding, "cat") == "pet" and store.get("pet") == before
    with embedding.watch(lambda tx: best(tx, "cat")) as live:
        reaches(live, "pet")
        store.set("new", {}, text="kitten")
        reaches(live, "new")


def test_a_server_fills_in_vectors_for_a_client_that_may_only_read(path):
    with crux.open(path, embed=WordEmbedder(synonyms={"cat": "kitten"})) as store:
        _, secret = crux.Keys(store).create("reader", namespaces=[()], read_only=True)
        with crux.open(path) as writer:
            fill(writer)
        with (
            crux.Server(store).start(port=0) as server,
            crux.open(server.url, key=secret) as client,
        ):
            assert best(client, "cat") == "pet"


def test_a_changed_embedder_is_refused_even_where_nothing_is_stored(path, model, endpoint):
    with crux.open(path, embed=model) as store:
        fill(store)
    with crux.open(path, embed="openai:small") as store:
        for refused in store, store.namespace("empty"):
            with pytest.raises(crux.WrongEmbedder, match=r"'local', not 'openai:small'"):
                refused.search("cat")
            with pytest.raises(crux.WrongEmbedder):
                refused.set("a", {}, text="cat")
        assert (store.count(), endpoint.requests) == (3, [])
        assert store.reembed() == 3
    with crux.open(path) as store:
        assert best(store, "cat") == "pet"
        assert endpoint.requests[-1]["input"] == ["cat"]


def test_opening_with_the_wrong_embedder_does_not_lock_the_right_one_out(path, model):
    with crux.open(path, embed=WordEmbedder()) as store:
        fill(store)
    with crux.open(path, embed=model) as store, pytest.raises(crux.WrongEmbedder):
        store.search("cat")
    with crux.open(path, embed=WordEmbedder()) as store:
        assert best(store, "invoice") == "money"


def test_a_folder_holds_the_same_model_as_the_hub(path, model, folder):
    with crux.open(path, embed=f"local:{folder}") as store:
        fill(store)
    with crux.open(path, embed=model) as store:
        assert best(store, "cat") == "pet"


def test_where_the_remembered_model_is_missing_writes_wait_and_search_says_why(path, model, folder):
    crux.open(path, embed=f"local:{folder}").close()
    shutil.rmtree(folder)
    with crux.open(path) as store:
        fill(store)
        with pytest.raises(crux.EmbedderFailed, match=r"tokenizer\.json.*mode='keyword'"):
            store.search("cat")
        assert keys(store.search("kitten", mode="keyword")) == ["pet"]
    with crux.open(path, embed=model) as store:
        assert best(store, "cat") == "pet"


def test_a_folder_with_a_broken_model_is_named(folder):
    (folder / "model_quantized.onnx").write_bytes(b"not a model")
    with crux.open(embed=f"local:{folder}") as store, pytest.raises(crux.EmbedderFailed):
        fill(store)


@pytest.mark.parametrize("embed", ["locale", "openai", "", 5, True])
def test_an_unknown_embedder_is_refused_before_a_file_is_made(path, embed):
    with pytest.raises(crux.InvalidInput, match="an embedder is"):
        crux.open(path, embed=embed)
    assert not path.exists()


@pytest.mark.parametrize("client", [openai.OpenAI, openai.AsyncOpenAI])
def test_an_endpoint_gets_batches_and_is_retried_by_the_sdk(endpoint, client):
    endpoint.failures = [429]
    with crux.open(embed=crux.OpenAIEmbedder("small", client=client(), dimensions=32)) as store:
        fill(store)
        assert best(store, "cat") == "pet"
    sent = [(r["model"], r["dimensions"], r["input"]) for r in endpoint.requests]
    assert sent == [
        ("small", 32, texts) for texts in ([*NOTES.values()], [*NOTES.values()], ["cat"])
    ]


def test_requests_keep_within_openais_limits(endpoint):
    with crux.open(embed="openai:text-embedding-3-small") as store:
        store.set("long", {}, text="".join(f"{n}{'x' * 900}. " for n in range(700)))
    sizes = [[len(text.encode()) for text in request["input"]] for request in endpoint.requests]
    assert len(sizes) > 1 and all(max(each) <= 8192 and sum(each) <= 300_000 for each in sizes)


def test_a_store_never_sends_texts_to_an_address_that_only_it_names(path, endpoint, monkeypatch):
    with crux.open(path, embed="openai:small") as store:
        fill(store)
    endpoint.requests.clear()
    monkeypatch.setenv("OPENAI_BASE_URL", f"{endpoint.url}/elsewhere")
    with crux.open(path) as store:
        store.set("new", {}, text="private words")
        with pytest.raises(crux.EmbedderFailed, match="OPENAI_BASE_URL"):
            store.search("cat")
    assert endpoint.requests == []


def test_a_providers_error_reaches_the_servers_log_and_not_its_client(open_store, endpoint):
    endpoint.failures = [401]
    store = open_store(embed="openai:small")
    with pytest.raises(crux.EmbedderFailed) as caught:
        fill(store)
    assert ("sk-test" in str(caught.value)) != ("its log" in str(caught.value))
    assert store.count() == 0


def test_an_async_embedder_runs_on_its_callers_loop_and_never_blocks_it():
    loops, words = set(), WordEmbedder()

    async def embed(texts):
        loops.add(asyncio.get_running_loop())
        return words(texts)

    async def main(store):
        await store.aset("a", {}, text="cat")
        await store.amutate(lambda tx: tx.set("b", {}, text="dog"))
        async with store.watch(lambda tx: best(tx, "a dog")) as live:
            assert await live.anext(30) == "b"
        assert loops == {asyncio.get_running_loop()}
        assert best(store, "a cat") == "a"  # a synchronous call from a coroutine

    with crux.open(embed=embed) as store:
        asyncio.run(main(store))


def test_a_slow_embedder_holds_up_no_other_write(open_store):
    entered, leave = threading.Event(), threading.Event()

    def embed(texts):
        entered.set()
        assert leave.wait(60)
        return [[1.0]] * len(texts)

    store = open_store(embed=embed)
    writer = threading.Thread(target=store.mutate, args=[lambda tx: tx.set("a", {}, text="cat")])
    writer.start()
    assert entered.wait(60)
    store.set("b", {})
    assert keys(store.list()) == ["b"]
    leave.set()
    writer.join()
    assert keys(store.list()) == ["a", "b"]


def test_many_async_writes_share_an_embedder_that_needs_the_loops_threads():
    async def embed(texts):
        return await asyncio.to_thread(WordEmbedder(), texts)

    async def main(store):
        await asyncio.gather(*(store.aset(str(n), {}, text=f"w{n}") for n in range(100)))

    with crux.open(embed=embed) as store:
        asyncio.run(main(store))
        assert best(store, "w42") == "42"


def test_a_forked_child_never_uses_its_parents_connection_or_locks(spawn, endpoint):
    script = """
        import openai, threading
        own, supplied = crux.OpenAIEmbedder("m"), crux.OpenAIEmbedder("m", client=openai.OpenAI())
        own(["warm"])
        inherited = own._endpoint.client
        (holder := threading.Thread(target=own.filling.acquire)).start()
        holder.join()
        if os.fork() == 0:
            own(["text"])
            say(own._endpoint.client is inherited, own.filling.acquire(timeout=5))
            try:
                supplied(["text"])
            except crux.EmbedderFailed as error:
                say("fork" in str(error))
            os._exit(0)
        os.wait()
    """
    assert spawn(script).finish() == ["False", "True", "True"]


def test_an_embedder_that_has_never_worked_does_not_take_the_store_over(path, model, endpoint):
    crux.open(path, embed="openai:typo").close()
    with crux.open(path, embed=model) as store:
        fill(store)
    endpoint.failures = [404]
    with crux.open(path, embed="openai:typo") as store, pytest.raises(crux.EmbedderFailed):
        store.reembed()
    with crux.open(path) as store:
        assert best(store, "cat") == "pet"


def test_a_view_or_client_cannot_move_the_whole_store_off_its_embedder(open_store, model):
    fill(store := open_store(embed=model))
    with pytest.raises(crux.WrongEmbedder, match="'local'"):
        store.with_embedder(WordEmbedder()).reembed()
    assert best(store, "cat") == "pet"


def test_a_stored_text_that_the_embedder_refuses_holds_up_no_search(caplog):
    words = WordEmbedder(synonyms={"cat": "kitten"})

    def embed(texts):
        assert "refused" not in texts
        return words(texts)

    with crux.open() as store:
        store.set("bad", {}, text="refused")
        fill(store)
        embedding = store.with_embedder(embed)
        assert best(embedding, "cat") == best(embedding, "cat") == "pet"
    assert len(caplog.records) == 1


def test_a_probe_that_fails_once_does_not_store_vectors_without_a_signature():
    failures = [TimeoutError()]

    def embed(texts):
        if texts != ["cat"] and failures:
            raise failures.pop()
        return WordEmbedder()(texts)

    with crux.open(embed=embed) as store:
        with pytest.raises(crux.EmbedderFailed):
            store.set("a", {}, text="cat")
        store.set("a", {}, text="cat")
        (other := WordEmbedder(seed="other")).__name__ = "embed"
        with pytest.raises(crux.WrongEmbedder):
            store.with_embedder(other).search("cat")
