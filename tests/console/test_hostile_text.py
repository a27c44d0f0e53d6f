"""Markup in every name and text of a store, through every view of the console."""

import json

import pytest
from playwright.sync_api import Error, expect

from crux import blocks
from crux.blocks import Principal, Spaces

TEXT = """'"><img src=x onerror=alert(1)><svg onload=alert(2)>${7*7}"""
SHOWN = "<img src=x onerror=alert(1)><svg onload=alert(2)>${7*7}"  # JSON escapes the quote
VALUE = {TEXT: TEXT, "__proto__": {"onclick": TEXT}, "constructor": [TEXT], "name": "img"}


def views(site):
    """Fill the store, and give each view as the arguments of `Screen.show`."""
    home = site.store.namespace(TEXT)

    def block(kind, **options):
        return kind(home, id=TEXT, **options)

    def at(block, **params):
        return ("data", *block.store.path), params

    home.set(TEXT, VALUE, text=TEXT)
    home.block(TEXT, TEXT).set(TEXT, VALUE)
    (board := block(blocks.Blackboard, agent=TEXT)).patch(VALUE)
    (state := block(blocks.WorkingState)).set(VALUE)
    facts = block(blocks.Facts, review=True)
    about = {"subject": TEXT, "predicate": TEXT, "single": True, "metadata": VALUE, "type": TEXT}
    facts.add(f"old {TEXT}", **about)
    fact = facts.add(TEXT, **about)
    facts.consider(blocks.Draft(f"new {TEXT}", **about))
    (episodes := block(blocks.Episodes)).record(TEXT, speaker=TEXT, conversation=TEXT)
    tasks = block(blocks.Tasks)
    task = tasks.add(TEXT, description=TEXT, data=VALUE)
    tasks.fail(tasks.claim(TEXT).ticket, TEXT)
    (files := block(blocks.Workspace, author=TEXT)).write(TEXT, TEXT, media_type="text/html")
    (cache := block(blocks.SemanticCache, user=TEXT, model=TEXT)).put(TEXT, VALUE)
    (flow := block(blocks.Flow)).run(TEXT, lambda run: run.step(TEXT, lambda: VALUE))
    (plan := block(blocks.Plan, author=TEXT)).set(TEXT, [TEXT], reason=TEXT)
    (stream := block(blocks.Stream)).fail(stream.start(), TEXT, TEXT)
    (knowledge := block(blocks.KnowledgeBase)).add(TEXT, f"# {TEXT}\n\n{TEXT}")
    (procedures := block(blocks.Procedures)).set(TEXT, TEXT, when=TEXT)
    (reflections := block(blocks.Reflections)).add(TEXT)
    spaces = Spaces(site.store, Principal(TEXT, TEXT, TEXT, TEXT))
    spaces[TEXT].add(TEXT, title=TEXT, tags=[TEXT])
    spaces[TEXT].register(owner=TEXT)
    spaces["e"].register(kind="evolution")
    spaces["e"].propose(TEXT, title=TEXT)
    spaces.rules.add(TEXT, facet=TEXT)
    spaces.users.get_or_create(data=VALUE)
    spaces.participants.register(TEXT, description=TEXT)
    socket = site.socket(site.key(TEXT, namespaces=[(TEXT,)], functions=[TEXT]))
    socket.ask("subscribe", id=1, function="store.count", args={"namespace": [TEXT]})

    reader = dict.fromkeys(["tenant", "space", "user", "agent", "application"], TEXT)
    return [
        *(((page,), {}) for page in ("", "data", "changes", "keys", "server", "spaces")),
        (("search",), {"q": TEXT}),
        (("data", TEXT), {"doc": f":{TEXT}", "in": json.dumps([TEXT])}),
        (("data", TEXT), {"where": TEXT}),
        (("data", TEXT), {"tab": "context", "q": TEXT}),
        (("data", *home.block(TEXT, TEXT).path), {}),
        *map(at, [board, state, episodes, files, plan, stream, knowledge, procedures, reflections]),
        *(at(facts, tab=tab) for tab in ("proposals", "history", "decay", "documents")),
        *(at(facts, fact=fact.id), at(tasks, task=task.id), at(files, show="diff")),
        *(at(cache, user=TEXT), at(flow, run=TEXT), at(knowledge, q="img")),
        *((("spaces",), {"tab": tab}) for tab in ("rules", "people")),
        *((("spaces",), reader | {"tab": t}) for t in ("notes", "context", "agents", "settings")),
        (("spaces",), reader | {"space": "e", "tab": "improvements"}),
    ]


def test_hostile_text_stays_text_in_every_view(screen, site):
    page, alarms = screen.page, []
    page.on("dialog", lambda dialog: alarms.append(dialog.message) or dialog.dismiss())
    page.on("console", lambda message: alarms.append(message.text))
    page.on("request", lambda request: request.url.endswith("/x") and alarms.append(request.url))
    body = screen.main.locator(".page > :not(header, .tabs)")
    for place, params in views(site):
        screen.show("data", "between")
        expect(body).to_contain_text("No documents here")
        screen.show(*place, **params)
        expect(body, f"{place} {params}").to_contain_text(SHOWN)
        expect(screen.main.locator(".loading")).to_have_count(0)
        assert page.locator("main img, .tree img, [onload], [onerror], [onclick]").count() == 0
    page.keyboard.press("Control+k")
    expect(screen.dialog).to_contain_text(SHOWN)
    assert alarms == []


def test_the_policy_would_stop_markup_and_scripts_that_got_through(screen):
    with pytest.raises(Error, match="TrustedHTML"):
        screen.page.evaluate("document.body.innerHTML = '<b>'")
    violated = screen.page.evaluate(
        """() => new Promise((resolve) => {
            addEventListener("securitypolicyviolation", (event) => {
                if (event.blockedURI === "data") resolve(event.effectiveDirective);
            });
            fetch("data:,").catch(() => {});
        })"""
    )
    assert violated == "connect-src"
