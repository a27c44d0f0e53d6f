"""A chat room as named functions. To serve it for real: crux serve chat.db --app chat:app"""

import crux

app = crux.App()


@app.query
def latest(ctx: crux.Context, room: str, count: int = 10) -> list[str]:
    page = ctx.store.namespace("rooms", room).list(order_by="-$key", limit=count)
    return [f"{doc.value['by']}: {doc.value['text']}" for doc in reversed(page.docs)]


@app.mutation
def say(ctx: crux.Context, room: str, text: str) -> None:
    messages = ctx.store.namespace("rooms", room)
    last = messages.list(order_by="-$key", limit=1).docs
    number = int(last[0].key) + 1 if last else 0
    messages.set(f"{number:010}", {"by": ctx.principal.name, "text": text})


if __name__ == "__main__":
    with crux.open(":memory:") as store, crux.Server(store, app).start(port=0) as server:
        _, agent_key = crux.Keys(store).create("planner", functions=["say"])
        _, screen_key = crux.Keys(store).create("screen", functions=["latest"], read_only=True)
        with (
            crux.open(server.url, key=agent_key) as agent,
            crux.open(server.url, key=screen_key) as screen,
            screen.subscribe("latest", room="lobby") as live,
        ):
            print(live.next())
            for text in "I have a plan.", "First, find sources.":
                agent.call("say", room="lobby", text=text)
                print(live.next(timeout=5))
