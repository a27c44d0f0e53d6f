"""How entries are stored. Each function takes the block's store; those that write, a transaction.

    entries/<user>       entry/<id>      an answer, with the TTL; never changed
                         claim/<id>      that somebody is computing it
      [prompts <group>]  <id>            the prompt and its vector, with the TTL
    the block itself     due/<time>      a record of each entry, in order of expiry
                         used/<time>     a pointer to each record, in order of last use
                         ledger          how many records there are
                         lookups         how many hit and missed

Records have no TTL: one that is due stands for an entry that has expired and is yet to be counted
out. That is how the size stays right without counting the entries.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from crux import CruxStore, Delete, Doc, Patch, Set
from crux.blocks.cache.results import CacheEntry, CacheStats
from crux.blocks.cache.scopes import Question
from crux.blocks.ids import new_id
from crux.blocks.listings import Listing, listing

ENTRY = "entry/"
CLAIM = "claim/"
CHUNK = 500  # entries that one transaction removes

_NEVER = 10**15 - 1
_SPARE = 2  # expired records that each put takes away; more than it adds, so none pile up


def of_user(store: CruxStore, user: str | None) -> CruxStore:
    """The shared entries lie just above all users' own."""
    return store.namespace("entries") if user is None else store.namespace("entries", user)


def prompts(store: CruxStore, user: str | None, group: str) -> CruxStore:
    """A group has a namespace to itself, so that a search costs the same in a cache of any size."""
    return of_user(store, user).block("prompts", group)


def labels(question: Question, tags: list[str]) -> dict[str, Any]:
    """What invalidation goes by, in an entry and in a claim alike."""
    scope = question.scope
    return {"id": question.id, "model": scope.model, "version": scope.version, "tags": tags}


def record_key(entry: Doc) -> str:
    return f"due/{entry.expires_ms or _NEVER:015}/{entry.value['token']}"


def add(
    tx: CruxStore,
    question: Question,
    answer: Any,
    tags: list[str],
    ttl: float | None,
    cap: int | None,
    group: str | None,
) -> None:
    user, id = question.scope.user, question.id
    home, ledger, now = of_user(tx, user), _Ledger(tx), _now(tx)
    if old := home.get(ENTRY + id):
        ledger.remove(tx.get_many([record_key(old)]))
    ledger.make_room(cap, now)
    if group:
        prompts(tx, user, group).set(id, {"prompt": question.prompt}, ttl=ttl, text=question.prompt)
    value = {"prompt": question.prompt, "answer": answer, "token": new_id()}
    # Without its claim, a compute that began earlier cannot overwrite this.
    entry, _ = home.write(
        [Set(ENTRY + id, value | labels(question, tags), ttl), Delete(CLAIM + id)]
    )
    key, used = record_key(entry), _used_key(now)
    ledger.totals["size"] += 1
    record = {"user": user, "id": id, "group": group, "used": used, "hits": 0}
    ledger.save(Set(key, record), Set(used, {"record": key}))


def remove(tx: CruxStore, user: str | None, ids: Sequence[str]) -> int:
    found = [entry for entry in of_user(tx, user).get_many([ENTRY + id for id in ids]) if entry]
    if found:
        ledger = _Ledger(tx)
        ledger.remove(tx.get_many(map(record_key, found)))
        ledger.save()
    return len(found)


def reap(tx: CruxStore) -> int:
    """Count out some of the entries that have expired, and say how many."""
    ledger = _Ledger(tx)
    if count := ledger.reap(CHUNK, _now(tx)):
        ledger.save()
    return count


def count_lookups(tx: CruxStore, outcomes: Mapping[str, int], hits: Mapping[str, int]) -> None:
    """`hits` are by record, the latest last. The entry is not touched, so its TTL cannot be."""
    counted, *records = tx.get_many(["lookups", *hits])
    totals = counted.value if counted else {}
    totals |= {outcome: totals.get(outcome, 0) + count for outcome, count in outcomes.items()}
    writes: list[Set | Patch | Delete] = [Set("lookups", totals)]
    now = _now(tx)
    for record in filter(None, records):
        change = {"used": _used_key(now), "hits": record.value["hits"] + hits[record.key]}
        writes += Delete(record.value["used"]), Set(change["used"], {"record": record.key})
        writes.append(Patch(record.key, change))
    tx.write(writes)


def page(
    tx: CruxStore, user: str | None, limit: int | None, cursor: str | None
) -> Listing[CacheEntry]:
    def convert(docs: list[Doc]) -> list[CacheEntry | None]:
        return list(map(_shown, docs, tx.get_many(map(record_key, docs))))

    return listing(of_user(tx, user), convert, limit, cursor, prefix=ENTRY)


def _shown(entry: Doc, record: Doc | None) -> CacheEntry:
    fields = [entry.value[name] for name in ("prompt", "answer", "model", "version", "tags")]
    fields += [record.value["hits"] if record else 0, entry.updated_at, entry.expires_at]
    return CacheEntry(*fields)


def stats(tx: CruxStore) -> tuple[CacheStats, bool]:
    """Also whether there is something to reap."""
    totals, counted, now = _Ledger(tx).totals, tx.get("lookups"), _now(tx)
    due, cursor = 0, None
    while True:
        first = tx.list("due/", limit=min(due + 1, CHUNK), cursor=cursor)
        live = [record for record in first.docs if not _is_due(record, now)]
        due, cursor = due + len(first.docs) - len(live), first.cursor
        if live or not cursor:
            break
    if live:  # reading the next to expire makes a watch run again when it does
        of_user(tx, live[0].value["user"]).get(ENTRY + live[0].value["id"])
    lookups = counted.value if counted else {}
    exact, similar, misses = (lookups.get(outcome, 0) for outcome in ("exact", "similar", "miss"))
    hits = exact + similar
    rate = hits / (hits + misses) if hits else 0.0
    size, evicted, expired = totals["size"] - due, totals["evicted"], totals["expired"] + due
    return CacheStats(size, hits, exact, similar, misses, rate, evicted, expired), due > 0


class _Ledger:
    def __init__(self, tx: CruxStore) -> None:
        self._tx = tx
        doc = tx.get("ledger")
        self.totals: dict[str, int] = doc.value if doc else {"size": 0, "evicted": 0, "expired": 0}

    def save(self, *others: Set) -> None:
        self._tx.write([Set("ledger", self.totals), *others])

    def make_room(self, cap: int | None, now: int) -> None:
        """For one more. A cap that was lowered is reached over several puts."""
        over = 0 if cap is None else min(max(self.totals["size"] + 1 - cap, 0), CHUNK)
        if (over := over - self.reap(max(over, _SPARE), now)) > 0:
            oldest = self._tx.list("used/", limit=over).docs
            self.remove(self._tx.get_many([used.value["record"] for used in oldest]))
            self.totals["evicted"] += len(oldest)

    def reap(self, most: int, now: int) -> int:
        due = [record for record in self._tx.list("due/", limit=most).docs if _is_due(record, now)]
        self._forget(due)  # not their entries: the same prompts may have been put again
        self.totals["expired"] += len(due)
        return len(due)

    def remove(self, records: Sequence[Doc | None]) -> None:
        for record in (present := list(filter(None, records))):
            user, id, group = (record.value[field] for field in ("user", "id", "group"))
            of_user(self._tx, user).delete(ENTRY + id)
            if group:
                prompts(self._tx, user, group).delete(id)
        self._forget(present)

    def _forget(self, records: list[Doc]) -> None:
        if records:
            self._tx.delete_many([key for r in records for key in (r.key, r.value["used"])])
            self.totals["size"] -= len(records)


def _is_due(record: Doc, now: int) -> bool:
    return int(record.key.split("/")[1]) <= now


def _used_key(now: int) -> str:
    return f"used/{now:015}/{new_id()}"


def _now(tx: CruxStore) -> int:
    return round(tx.now().timestamp() * 1000)
