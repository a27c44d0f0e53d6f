"""The Python client's half of vectors.json. node/vectors.test.mjs is the other."""

import json
from contextlib import nullcontext
from pathlib import Path

import pytest

import crux
from crux import documents
from crux.transports.protocol import diffs, messages
from crux.transports.protocol.client_state import ClientState, Question
from crux.values import decode_object, encode_object

VECTORS = json.loads(Path(__file__).with_name("vectors.json").read_text("utf-8"))
encode = messages.encode


@pytest.mark.parametrize("case", VECTORS["frames"], ids=lambda case: case["text"])
def test_frames(case):
    with nullcontext() if case["valid"] else pytest.raises(crux.ProtocolError):
        messages.decode(messages.SERVER_FRAMES, case["text"])


@pytest.mark.parametrize("case", VECTORS["documents"]["cases"], ids=str)
def test_documents(case):
    envelope = VECTORS["documents"]["envelope"] | case["with"]
    envelope.pop(case.get("without"), None)
    with nullcontext() if case["valid"] else pytest.raises(crux.Corrupt):
        assert json.loads(encode(documents.decode(encode(envelope)))) == envelope


@pytest.mark.parametrize("text", VECTORS["values"])
def test_values(text):
    assert encode_object(decode_object(text.encode())).decode() == text


@pytest.mark.parametrize("case", VECTORS["edits"], ids=str)
def test_edits(case):
    with pytest.raises(crux.ProtocolError) if "error" in case else nullcontext():
        patched = diffs.patched(encode(case["last"]), encode(case["value"]), case["edits"])
        assert json.loads(patched) == case["result"]


def test_errors():
    kinds = [kind for kind in vars(crux).values() if crux.CruxError in getattr(kind, "__mro__", ())]
    parents = {k.code: [p.code for p in k.__mro__[1:-4]] for k in kinds}
    assert parents == VECTORS["errors"]
    assert [type(messages.Fault(kind.code, "").error()) for kind in kinds] == kinds


@pytest.mark.parametrize("name", VECTORS["scripts"])
def test_scripts(name):
    state, now = ClientState(), 0
    ids, onces, questions, subscriptions = {}, {}, {}, {}
    for step in VECTORS["scripts"][name]:
        now = step.get("connect", step.get("disconnect", step.get("expire", now)))
        match step:
            case {"connect": _}:
                state.connected(messages.Welcome(1, 15, 600, True), now)
            case {"disconnect": _}:
                state.disconnected(now)
            case {"expire": _}:
                state.expire(now, 30, "no connection")
            case {"subscribe": function}:
                subscriptions[function] = state.subscribe((function, b"{}"), lambda: None)
            case {"write": function} | {"read": function}:
                questions[function] = Question(messages.Call(state.next_id(), function))
                state.ask(questions[function], now, may_write="write" in step)
            case {"answer": function}:
                state.receive(encode({"type": "result", "id": ids[function], "value": None}))
            case {"update": values}:
                results = [{"id": ids[function], "value": v} for function, v in values.items()]
                frame = {"type": "update", "position": "", "results": results}
                state.receive(encode(frame | {"more": step.get("more", False)}))
        sent = []
        while state.outbox:
            frame = json.loads(state.next_frame(now))
            function = frame["function"]
            ids[function] = frame["id"]
            assert onces.setdefault(function, frame.get("once")) == frame.get("once")
            sent.append(f"{frame['type']} {function}{' resent' * frame.get('resent', False)}")
        assert sent == step.get("sent", [])
        ended = [f for f, q in questions.items() if q.message.id not in state.questions]
        settled = {f: getattr(questions.pop(f).error, "code", "ok") for f in ended}
        assert settled == step.get("settled", {})
        for function, value in step.get("shown", {}).items():
            assert json.loads(subscriptions[function].result) == value
