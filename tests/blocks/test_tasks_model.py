"""Random work on a task list, beside a model that keeps no counts, queues or links."""

import random
from collections import Counter
from dataclasses import dataclass

import pytest

from crux import Conflict, InvalidInput
from crux.blocks import TaskCounts, Tasks
from crux.blocks.tasks.records import STATES

WORKERS = "kim", "mei"


@dataclass
class Plain:
    id: str
    needs: list[str]
    assignee: str | None
    priority: int
    state: str = "pending"
    attempts: int = 0
    ticket: str | None = None
    ends: float = 0

    def leave(self, state):
        self.state, self.ticket = state, None

    def give_up(self):
        self.leave("pending" if self.attempts < 2 else "failed")


class Game:
    def __init__(self, store, clock, seed):
        self.tasks = Tasks(store, max_attempts=2)
        self.clock = clock
        self.random = random.Random(seed)
        self.model = {}
        self.tickets = []

    def some(self):
        return self.random.sample(list(self.model), min(len(self.model), self.random.randrange(3)))

    def one(self):
        return self.random.choice(list(self.model.values()))

    def blockers(self, task):
        return [id for id in task.needs if self.model[id].state not in ("completed", "skipped")]

    def leads_to(self, ids, goal):
        return any(id == goal or self.leads_to(self.model[id].needs, goal) for id in ids)

    def attempt(self, allowed, error, call, *args, **options):
        if allowed:
            call(*args, **options)
        else:
            with pytest.raises(error):
                call(*args, **options)
        return allowed

    def add(self):
        needs, assignee = self.some(), self.random.choice([None, None, *WORKERS])
        priority = self.random.randrange(-1, 2)
        id = self.tasks.add("x", depends_on=needs, assignee=assignee, priority=priority).id
        self.model[id] = Plain(id, needs, assignee, priority)

    def claim(self):
        worker, lease = self.random.choice(WORKERS), self.random.choice([5, 10, 20])
        mine = [t for t in self.model.values() if t.assignee in (None, worker)]
        ready = [t for t in mine if t.state == "pending" and not self.blockers(t)]
        claim = self.tasks.claim(worker, lease=lease)
        task = max(ready, key=lambda task: task.priority, default=None)
        assert (claim and claim.task.id) == (task and task.id)
        if task:
            task.state, task.ticket, task.ends = "in_progress", claim.ticket, self.clock() + lease
            task.attempts += 1
            self.tickets.append((claim.ticket, lease))

    def use_ticket(self):
        if not self.tickets:
            return
        ticket, lease = self.random.choice(self.tickets[-3:])
        task = next((task for task in self.model.values() if task.ticket == ticket), None)
        verb = self.random.choice(["complete", "complete", "fail", "release", "renew"])
        why = ["why"] * (verb == "fail")
        if not (
            ticket.split(":")[0] in self.model
            and self.attempt(task, Conflict, getattr(self.tasks, verb), ticket, *why)
        ):
            return
        if verb == "renew":
            task.ends = self.clock() + lease
        elif verb == "fail":
            task.give_up()
        else:
            task.leave("completed" if verb == "complete" else "pending")
            task.attempts -= verb == "release"

    def wait(self):
        self.clock.advance(5)
        for task in self.model.values():
            if task.ticket and task.ends <= self.clock():
                task.give_up()

    def end(self):
        task = self.one()
        call, state = self.random.choice(
            [(self.tasks.skip, "skipped"), (self.tasks.cancel, "cancelled")]
        )
        if self.attempt(task.state != "completed", Conflict, call, task.id):
            task.leave(state)

    def reopen(self):
        task = self.one()
        ended = task.state not in ("pending", "in_progress")
        if self.attempt(ended, Conflict, self.tasks.reopen, task.id, "again"):
            task.state, task.attempts = "pending", 0

    def relink(self):
        task, needs = self.one(), self.some()
        acyclic = not self.leads_to(needs, task.id)
        if self.attempt(acyclic, InvalidInput, self.tasks.update, task.id, depends_on=needs):
            task.needs = needs

    def assign(self):
        task = self.one()
        task.assignee = self.random.choice([None, *WORKERS])
        self.tasks.assign(task.id, task.assignee)

    def delete(self):
        task = self.one()
        free = not any(task.id in other.needs for other in self.model.values())
        if self.attempt(free, Conflict, self.tasks.delete, task.id):
            del self.model[task.id]

    def check(self):
        plain = list(self.model.values())
        assert [(t.id, t.state, t.attempts, t.blocked_by) for t in self.tasks.list()] == [
            (t.id, t.state, t.attempts, self.blockers(t)) for t in plain
        ]
        blocked = sum(t.state == "pending" and bool(self.blockers(t)) for t in plain)
        assert self.tasks.counts() == TaskCounts(**Counter(t.state for t in plain), blocked=blocked)
        state = self.random.choice([*STATES, "pending", "pending"])
        assignee, found, cursor = self.random.choice([None, None, "kim"]), [], None
        while True:
            page = self.tasks.list(state, assignee=assignee, limit=2, cursor=cursor)
            found += [task.id for task in page]
            if (cursor := page.cursor) is None:
                break
            assert len(page) == 2
        assert found == [t.id for t in plain if t.state == state and assignee in (None, t.assignee)]


@pytest.mark.parametrize("seed", range(8))
def test_a_task_list_agrees_with_the_model(local, clock, seed):
    game = Game(local, clock, seed)
    moves = [game.add, game.wait] * 2 + [game.claim, game.use_ticket] * 4
    moves += [game.end, game.reopen, game.reopen, game.relink, game.assign, game.delete]
    for _ in range(200):
        (game.random.choice(moves) if game.model else game.add)()
        game.check()
