"""A semantic search that stays live while notes come, go and expire. It needs the `embed` extra."""

import threading
import time

import crux

NOTES = [
    ("Renew the car insurance", None),
    ("Buy tomatoes and basil", None),
    ("Leftover soup to eat tonight", 1.0),
    ("Try grandmother's lasagne recipe", None),
]


def agent(notes: crux.CruxStore) -> None:
    for number, (text, ttl) in enumerate(NOTES):
        time.sleep(0.2)
        notes.set(str(number), {"text": text}, text=text, ttl=ttl)


def dinner_ideas(tx: crux.CruxStore) -> list[str]:
    hits = tx.search("what to cook or eat for dinner", mode="vector", threshold=0.15)
    return [hit.value["text"] for hit in hits]


if __name__ == "__main__":
    with crux.open(":memory:", embed="local") as notes, notes.watch(dinner_ideas) as live:
        print(live.next())
        threading.Thread(target=agent, args=[notes]).start()
        for ideas in live:
            print(ideas)
            if NOTES[3][0] in ideas and NOTES[2][0] not in ideas:
                break
