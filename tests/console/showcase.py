"""A made-up support team's store, with every kind of block in use."""

import random
from datetime import timedelta

from crux.blocks import (
    Blackboard,
    Draft,
    Episodes,
    Facts,
    Flow,
    KnowledgeBase,
    Plan,
    Principal,
    Procedures,
    Reflections,
    SemanticCache,
    Spaces,
    Stream,
    Tasks,
    WorkingState,
    Workspace,
)

TICKETS = [
    ("Charged twice for the March invoice", "billing"),
    ("Refund has not arrived after five days", "billing"),
    ("Parcel went to my old address", "shipping"),
    ("Cannot sign in after changing my email", "account"),
    ("Tracking number shows no movement", "shipping"),
    ("How do I get my money back for a gift?", "billing"),
    ("Export to CSV drops the last row", "bug"),
    ("Upgrade from Basic to Pro mid-month", "plans"),
    ("The kettle arrived with a cracked lid", "shipping"),
    ("Two-factor codes never reach my phone", "account"),
    ("Invoice needs our VAT number", "billing"),
    ("Cancel my order before it ships", "orders"),
]
REPORT = """# Refund delays

## Finding

Refunds by bank transfer take a long time.
Card refunds are not affected.

## Next

- Ask the payments team.
"""


def fill(store):
    tickets(store.namespace("support", "tickets"))
    for number, name in enumerate(["kim", "noor", "ravi"]):
        store.namespace("sessions").set(name, {"device": "phone"}, ttl=50 + 900 * number)
    memory(store.namespace("user", "kim"))
    for name in "noor", "ravi":
        Facts(store.namespace("user", name)).add("Is on the Basic plan", subject=name)
    agent(store.namespace("support"))
    spaces(store)
    team(store.namespace("team"))


def tickets(namespace):
    chance = random.Random(7)
    for number in range(240):
        subject, topic = TICKETS[number % len(TICKETS)]
        value = {"subject": subject, "status": chance.choice(["open", "open", "waiting", "solved"])}
        value |= {"priority": chance.randint(1, 4), "tags": [topic], "urgent": number % 7 == 2}
        life = chance.choice([None, None, 55, 1500, 86_400 * 3])
        text = subject if number < len(TICKETS) else None
        namespace.set(f"T-{1000 + number}", value, ttl=life, text=text)


def memory(kim):
    facts, now = Facts(kim, review=True), kim.now()
    about = {"subject": "kim"}
    facts.add("Lives in Bergen", **about, predicate="city", at=now - timedelta(days=900))
    facts.add("Lives in Oslo", **about, predicate="city", at=now - timedelta(days=230))
    facts.add("Is on the Pro plan", **about, predicate="plan", importance=0.5)
    facts.add("Prefers email to phone calls", **about, predicate="prefers", confidence=0.8)
    facts.add("Wants refunds paid by bank transfer", **about, confidence=0.65, importance=0.2)
    facts.add("Is waiting for order 4417", **about, confidence=0.9, ttl=86_400 * 5)
    facts.add("Must never be sent marketing", **about, importance=1)
    facts.consider(Draft("Lives in Trondheim", **about, predicate="city", confidence=0.7))
    facts.consider(Draft("Runs a bakery with four staff", **about, confidence=0.85))
    episodes = Episodes(kim)
    for conversation, title, turns in [
        (
            "c1",
            "Moving house",
            ["We moved to Oslo in May.", "Thanks. I have changed your address."],
        ),
        (
            "c2",
            "A late refund",
            [
                "My refund for order 4417 has not arrived. It has been five days.",
                "It was sent on Monday by bank transfer, which takes up to seven working days.",
                "Could the next one go to my card instead?",
                "Yes. Card refunds take two days. I will email you when this one lands.",
            ],
        ),
    ]:
        episodes.describe(conversation, title=title)
        for at, turn in enumerate(turns):
            speaker, role = [("Kim", "user"), ("helper", "assistant")][at % 2]
            episodes.record(turn, speaker=speaker, role=role, conversation=conversation)
    WorkingState(kim).set({"step": "waiting for the bank", "order": {"id": 4417, "total": 59.0}})


def agent(support):
    procedures = Procedures(support)
    procedures.set("tone", "Answer in two sentences, and say what happens next.")
    procedures.set("refunds", "Never promise a date for a bank transfer.", when="refund")
    Reflections(support).add("People who ask about a refund twice want a date, not an apology.")
    policy = "# Refunds\n\nCard refunds take two days.\n\n## Transfers\n\nThey take seven days."
    KnowledgeBase(support).add("refunds.md", policy)
    cache = SemanticCache(support, shared=True, model="small-1")
    for number, (prompt, topic) in enumerate(TICKETS[:6]):
        cache.get(prompt)
        cache.put(prompt, f"This is a {topic} matter. Here is what happens next.")
        for _ in range(9 - number):
            cache.get(prompt)
    cache.stats()

    def refund(run):
        run.step("check the order", lambda: {"total": 59.0})
        if run.input > 50:
            run.receive("approval", suspend=True)
        return run.step("pay", lambda: "sent")

    for order, total in [(4417, 59), (4420, 12), (4431, 30)]:
        Flow(support, id="refund").run(f"order-{order}", refund, total)


def team(place):
    board = Blackboard(place)
    board.by("planner").patch(question="Why are refunds slow this month?")
    board.by("analyst").append(
        "findings", "Bank transfers take 6.8 days on average.", "Card refunds take 1.9 days."
    )
    board.by("reader").patch(tickets_read=186)
    board.by("critic").patch(verdict={"sound": True, "doubts": ["December had two holidays"]})
    plan = Plan(place, author="planner")
    plan.set("Explain the slow refunds", ["Read the tickets", "Guess the cause", "Write a report"])
    plan.replace_step("Guess the cause", "Compare payment methods", reason="we have the data")
    files = Workspace(place, author="writer")
    files.write("notes/sources.txt", "tickets, December\nthe payments log\n")
    files.write("/outputs/report.md", REPORT)
    files.write(
        "/outputs/report.md",
        REPORT.replace("a long time", "6.8 days, against 1.9 by card") + "- Offer cards first.\n",
    )
    files.write("/outputs/chart.png", b"\x89PNG\r\n\x1a\n\0\0")
    stream = Stream(place, id="summary", lease=3600)
    stream.append(stream.start(), "Refunds are slow because most now go by bank transfer, which")
    tasks = Tasks(place, lease=900)
    for title, worker, outcome in [
        ("Read December's tickets", "reader", {"read": 186}),
        ("Fetch the payments log", "analyst", {"rows": 5210}),
        ("Group refunds by method", "analyst", {"methods": 3}),
        ("Find last year's figures", "reader", {"year": 2026}),
        ("Outline the report", "writer", {"parts": 3}),
    ]:
        tasks.complete(tasks.claim(worker, id=tasks.add(title).id).ticket, outcome)
    claim = tasks.claim("reader", id=tasks.add("Ask the bank's API for its delays").id)
    tasks.fail(claim.ticket, "403: the token has expired", retry=False)
    running = []
    for title, worker, progress, note in [
        ("Compare cards with transfers", "analyst", 0.8, "4,170 of 5,210 rows"),
        ("Draft the report", "writer", 0.35, "writing the findings"),
        ("Check the quotes", "critic", 0.6, "3 of 5 hold"),
    ]:
        running.append(tasks.add(title).id)
        tasks.report(tasks.claim(worker, id=running[-1]).ticket, progress, note)
    tasks.add("Review the report", depends_on=running[1:], assignee="critic")
    tasks.add("Reply to the waiting customers", priority=2)
    tasks.add("Update the refund policy", depends_on=running[:1])
    tasks.add("Tell the payments team", assignee="planner")
    tasks.add("Chart the delays by week", depends_on=running[:1], assignee="analyst")
    tasks.skip(tasks.add("Survey the customers").id, "the tickets say enough")


def spaces(store):
    operator = Spaces(store, Principal("acme"))
    operator["handbook"].register(kind="wiki", label="team", participants={"helper": "read"})
    operator["patterns"].register(kind="evolution")
    planner = Spaces(store, Principal("acme", agent="planner"))
    planner.participants.register("planner", description="Splits a question into tasks")
    for name in "shop", "billing":
        planner[name].add("Refunds over 50 euros need two approvals", facet="refunds")
    planner["handbook"].add(
        "Start with what the customer has to do.\nThen say what we will do, and by when.",
        title="How we answer",
        tags=["tone"],
    )
    planner["handbook"].add("Transfers take up to seven working days.", title="Refund times")
    planner["patterns"].propose("Look the order up before asking for its number")
    kim = Spaces(store, Principal("acme", user="kim", agent="helper"))
    kim.users.get_or_create(data={"plan": "Pro"})
    kim["shop"].add("Kim asked for card refunds from now on")
    operator.rules.consolidate()
    operator.rules.add("Never ask for a card's number", floor=True)
