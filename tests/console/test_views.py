"""The console in a browser: blocks, spaces, keys and the server."""

import re

import pytest
from playwright.sync_api import expect

import crux
from crux.blocks import (
    Blackboard,
    Episodes,
    Facts,
    Principal,
    SemanticCache,
    Spaces,
    Stream,
    Tasks,
    Workspace,
)
from tests.console import showcase
from tests.server.conftest import eventually


def test_facts_are_reviewed_and_keep_their_history(screen, site):
    showcase.memory(site.store)
    facts = Facts(site.store)
    screen.show_block(facts, tab="proposals")
    expect(screen.main.locator("del")).to_have_text("Lives in Oslo")
    screen.press("Approve")
    expect(screen.main).not_to_contain_text("Trondheim")
    screen.press("Reject")
    expect(screen.main).to_contain_text("Nothing waits for review")
    assert [fact.content for fact in facts.list(predicate="city")] == ["Lives in Trondheim"]
    screen.show_block(facts, q="city")
    screen.rows.first.click()
    expect(screen.drawer.locator("li")).to_contain_text(["Trondheim", "Oslo", "Bergen"])
    screen.show_block(facts, tab="decay")
    expect(screen.rows.first).to_contain_text("100%")


def test_each_blocks_view_follows_its_writes(screen, site):
    store, main = site.store, screen.main
    screen.show_block(board := Blackboard(store, agent="critic"))
    board.patch(verdict="sound")
    expect(main.locator(".card")).to_have_text(re.compile("verdict.*critic.*sound"))

    screen.show_block(tasks := Tasks(store))
    task = tasks.add("Find sources")
    expect(main.get_by_label("Pending")).to_contain_text("Find sources")
    tasks.report(tasks.claim("reader").ticket, 0.5)
    expect(main.get_by_label("In progress")).to_contain_text(re.compile("50%.*reader"))
    main.get_by_text("Find sources").click()
    screen.press("Cancel task")
    screen.answer("Cancel task", reason="not needed")
    expect(main.get_by_label("Stopped")).to_contain_text("Find sources")
    assert tasks.get(task.id).state == "cancelled"

    screen.show_block(files := Workspace(store))
    files.write("a.md", "one\ntwo\n")
    expect(main.locator(".listing code")).to_have_text(["one", "two"])
    screen.press("Changes")
    files.edit("a.md", "two", "three")
    expect(main.locator(".removed code, .added code")).to_have_text(["two", "three"])
    files.write("a.md", data := bytes(range(256)) * 200)
    expect(main.get_by_label("Version")).to_contain_text("v3")
    with screen.page.expect_download() as download:
        screen.press("Download")
    assert download.value.path().read_bytes() == data

    screen.show_block(episodes := Episodes(store))
    episodes.record_many({"content": text, "conversation": "c1"} for text in ("Hello", "Hi"))
    expect(main.locator(".bubble")).to_have_text(["Hello", "Hi"])

    screen.show_block(cache := SemanticCache(store, user="kim"))
    cache.get("Why?"), cache.put("Why?", "Because"), cache.get("Why?"), cache.stats()
    expect(main.locator(".stat").first).to_contain_text("50%")
    main.get_by_label("User").select_option("kim")
    expect(screen.rows).to_contain_text(["Because"])

    screen.show_block(stream := Stream(store))
    stream.append(ticket := stream.start(), "Once ")
    stream.finish(ticket, "upon")
    expect(main.locator(".card")).to_contain_text(re.compile("finished.*Once upon"))


def test_search_context_and_the_timeline_are_live(screen, site):
    screen.show("search", q="refund invoice")
    expect(screen.main).to_contain_text("Nothing found")
    site.store.namespace("help").set("a", {"n": 1}, text="A refund for an invoice")
    score = site.store.search("refund invoice", deep=True)[0].score
    expect(screen.main.locator(".score")).to_contain_text(
        re.compile(f"{score:.3f}.*invoic.*refund")
    )

    screen.show("data", "kim", tab="context", budget=50)
    for text in "Is on the Pro plan, and has been " * 3, "Lives in Oslo":
        (facts := Facts(site.store.namespace("kim"))).add(text)
    expect(screen.main.locator(".omitted")).to_contain_text("Pro plan")
    expect(screen.main.locator(".prompt")).to_have_text(facts.context(max_tokens=50).text)

    screen.show("changes", q="help")
    expect(screen.main.locator("li")).to_contain_text(['{"n": 1}'])
    site.store.namespace("help").delete("a")
    expect(screen.main.locator("li .badge")).to_have_text(["delete", "set"])
    screen.show("changes")
    site.store.erase()
    expect(screen.main.locator("li").first).to_contain_text("erased")
    expect(screen.main).not_to_contain_text("Oslo")


def test_a_space_is_made_staffed_and_edited(screen, site):
    screen.show("spaces")
    screen.press("New space")
    screen.answer("Create", space="handbook", tenant="acme", kind="wiki")
    screen.main.get_by_role("link", name="Agents", exact=True).click()
    screen.press("Attach an agent")
    screen.answer("Attach", agent="helper", mode="write")
    expect(screen.main.get_by_label("Access of helper")).to_have_value("write")
    space = Spaces(site.store, Principal("acme", agent="helper", spaces=()))["handbook"]
    assert space.info().kind == "wiki"

    note = space.add("Be brief")
    screen.main.get_by_role("link", name="Notes").click()
    screen.press("Edit")
    space.update(note.id, "Be kind")
    screen.answer("Save", content="Be clear")
    expect(screen.dialog).to_contain_text("Be kind")
    assert space.get(note.id).content == "Be kind"
    screen.answer("Save")
    expect(screen.main.locator(".notes")).to_contain_text("Be clear")

    screen.main.get_by_role("link", name="Settings").click()
    screen.press("Delete space")
    screen.answer("Erase", typed="handbook")
    expect(screen.main).to_contain_text("No spaces yet")


def test_promotions_are_approved_and_a_user_is_erased(screen, site):
    showcase.spaces(site.store)
    operator = Spaces(site.store, Principal("acme"))
    screen.show("spaces", tab="rules")
    screen.press("Approve")
    screen.answer("Approve", floor="floor")
    eventually(lambda: [rule.floor for rule in operator.rules.list()] == [True, True])

    screen.show("spaces", tenant="acme", space="patterns", tab="improvements")
    screen.press("Validate")
    screen.answer("Validate", evidence="Fewer turns")
    screen.press("Ship")
    eventually(operator["patterns"].list)

    screen.show("spaces", tenant="acme", space="shop")
    expect(screen.main.locator(".notes li")).to_have_count(1)
    screen.main.get_by_text("a user, with any agent").click()
    expect(screen.main).to_contain_text("Kim asked for card refunds")
    screen.show("spaces", tab="people")
    screen.press("Erase")
    screen.answer("Erase", typed="Kim")
    expect(screen.dialog).to_contain_text("Nothing was erased")
    assert operator.users.get("kim")
    screen.answer("Erase", typed="kim")
    expect(screen.page.locator(".toast")).to_contain_text("Erased")
    assert len(Spaces(site.store, Principal("acme", user="kim"))["shop"].list()) == 1


def test_the_theme_button_follows_the_system(screen):
    for scheme, offer in ("dark", "Light theme"), ("light", "Dark theme"):
        screen.page.emulate_media(color_scheme=scheme)
        expect(screen.page.get_by_role("button", name=offer)).to_be_visible()


def test_a_key_is_made_seen_at_work_and_revoked(screen, site):
    screen.show("keys")
    screen.press("Key")
    screen.answer("Create", name="backend", namespaces="user / kim", access="write")
    client = site.client(screen.dialog.locator(".secret").inner_text())
    screen.answer("Done")
    (kim := client.namespace("user", "kim")).set("a", {})
    with kim.watch(lambda tx: tx.count()) as live:
        live.next()
        screen.show("server")
        expect(screen.main.get_by_label("Functions")).to_contain_text("store.set")
        expect(screen.main.get_by_label("Live queries")).to_contain_text("user / kim")
        expect(screen.main.get_by_label("Connections").locator("tbody tr")).to_have_count(1)
        expect(screen.main.get_by_label("Functions")).not_to_contain_text("devtools")
    screen.show("keys")
    screen.press("Revoke")
    screen.answer("Revoke")
    expect(screen.main).to_contain_text("No keys yet")
    expect(screen.main).to_contain_text(f'crux.open("{site.running.url}",')
    with pytest.raises(crux.Unauthenticated):
        kim.get("a")
