"""The example, as a visitor meets it in Chromium."""

import json
import os
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from playwright.sync_api import expect

import crux
from crux.blocks import Blackboard, Episodes, Stream, WorkingState
from tests.web.conftest import run

HOSTILE = '<img src=x onerror="window.hacked=1"><script>window.hacked=1</script> &amp; {a} ${b}'


class Shop:
    """The example's server in a process of its own, and its file opened in this one."""

    def __init__(self, folder, path):
        self.folder, self.store = folder, crux.open(path)
        self.variables = {"SUPPORT_DB": str(path), "CHAT_MODEL": ""}
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.process = None

    def start(self):
        fd = self._listener.fileno()
        command = [sys.executable, "-m", "uvicorn", "server:api", "--fd", str(fd)]
        variables = os.environ | self.variables
        self.process = subprocess.Popen(command, cwd=self.folder, env=variables, pass_fds=[fd])

    def visit(self, page):
        """Open the page, and give the visitor's namespace."""
        if self.process is None:
            self.start()
        page.goto(self.url)
        expect(page.get_by_role("status")).to_have_text("Online")
        return self.store.namespace(*page.request.post(f"{self.url}/session").json()["desk"])

    def close(self):
        if self.process:
            self.process.terminate()
            self.process.wait()
        self._listener.close()
        self.store.close()


@pytest.fixture
def shop(built, tmp_path):
    opened = Shop(built, tmp_path / "support.db")
    yield opened
    opened.close()


def ask(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_role("button", name="Send").click()


def turns(page):
    return page.locator("article:not(.streaming) p")


def test_a_reply_streams_in_and_another_process_changes_the_page(shop, page, browser):
    complaints = []
    page.on("console", lambda m: m.type in ("error", "warning") and complaints.append(m.text))
    desk = shop.visit(page)
    page.evaluate("""() => {
        const log = document.querySelector("[role=log]");
        const texts = () => [...log.querySelectorAll("article p")].map((p) => p.textContent);
        window.seen = [];
        new MutationObserver(() => seen.push(texts()))
            .observe(log, { subtree: true, childList: true, characterData: true });
    }""")
    page.get_by_role("button", name="Can I get a refund?").click()
    answer = shop.store.namespace("help").get("Returns and refunds").value["body"]
    expect(turns(page)).to_have_text(["Can I get a refund?", answer])
    seen = page.evaluate("seen")
    assert all(len(texts) <= 2 and answer.startswith("".join(texts[1:])) for texts in seen)
    lengths = [len("".join(texts)) for texts in seen]
    assert lengths == sorted(lengths) and len(set(lengths)) > 2
    expect(page.locator("#topic")).to_have_text("Returns and refunds")

    page.get_by_role("button", name="Yes").click()
    ask(page, "I want a person")
    expect(page.locator(".badge")).to_have_text("Waiting")
    assert WorkingState(desk).get() == {"helpful": True}
    run(sys.executable, "staff.py", "Come by on Monday.", cwd=shop.folder, **shop.variables)
    expect(page.locator(".badge")).to_have_text("Answered")
    expect(turns(page).last).to_have_text("Come by on Monday.")

    page.get_by_label("Search").fill("winter")
    expect(page.locator("summary")).to_have_text(["Battery care"])
    assert complaints == []

    with browser.new_context() as stranger:
        shop.visit(other := stranger.new_page())
        expect(other.get_by_text("How can we help?")).to_be_visible()
        token = other.request.post(f"{shop.url}/session").json()["token"]
        peek = other.request.post(
            f"{shop.url}/crux/call/episodes.recent",
            headers={"authorization": f"Bearer {token}"},
            data={"namespace": list(desk.path), "conversation": "support"},
        )
        assert peek.status == 403


def test_a_server_that_is_killed_in_mid_reply_is_survived(shop, page):
    desk = shop.visit(page)
    ask(page, "How long does delivery take?")
    Stream(desk).watch().until(lambda output: output.text, 30)
    shop.process.kill()
    shop.process.wait()
    expect(page.get_by_role("status")).to_have_text("Reconnecting…")
    page.get_by_role("button", name="No").click()
    expect(page.get_by_role("button", name="No")).to_have_attribute("aria-pressed", "true")
    shop.start()
    answer = shop.store.namespace("help").get("Delivery").value["body"]
    expect(turns(page)).to_have_text(["How long does delivery take?", answer])
    WorkingState(desk).watch().until(lambda state: state == {"helpful": False}, 30)


def test_hostile_text_stays_text(shop, page):
    desk = shop.visit(page)
    ask(page, f"person {HOSTILE}")
    expect(page.locator("li p")).to_have_text(f"person {HOSTILE}")
    page.get_by_role("button", name="Withdraw").click()
    expect(page.locator(".badge")).to_have_text("Withdrawn")
    Episodes(desk).record(HOSTILE, role="assistant", speaker=HOSTILE, conversation="support")
    Blackboard(desk).patch(topic=HOSTILE)
    shop.store.namespace("help").set("A", {"title": HOSTILE, "body": HOSTILE})
    desk.set("question", {})
    with Stream(desk).writer() as writer:
        writer.append(HOSTILE)
    for place in ".staff p", "#topic", "summary", ".streaming p":
        expect(page.locator(place).first).to_have_text(HOSTILE)
    assert page.locator("#root img, #root script").count() == 0
    assert page.evaluate("window.hacked") is None

    ask_too_much = "x" * 2001
    desk.delete("question")
    ask(page, ask_too_much)
    expect(page.get_by_role("alert")).to_contain_text("at most 2000 characters")
    expect(page.get_by_label("Message")).to_have_value(ask_too_much)
    expect(turns(page)).to_have_count(3)


class Model(BaseHTTPRequestHandler):
    """Streams the last message back, as OpenAI's API would stream an answer."""

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for text in "You said: ", asked["messages"][-1]["content"], None:
            chunk = {"choices": [{"index": 0, "delta": {"content": text}}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")


def test_a_model_answers_if_there_is_one(shop, page):
    with HTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.handle_request, daemon=True).start()
        address = f"http://127.0.0.1:{model.server_port}"
        shop.variables |= {"CHAT_MODEL": "m", "OPENAI_BASE_URL": address, "OPENAI_API_KEY": "k"}
        shop.visit(page)
        ask(page, "warranty?")
        expect(turns(page)).to_have_text(["warranty?", "You said: warranty?"])
