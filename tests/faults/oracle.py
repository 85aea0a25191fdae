"""The outside world, which knows what it really received.

`POST /never/NAME` acts on every copy. `POST /keyed/NAME` acts once for each idempotency key.
`GET /ticket/NAME` never gives the same answer twice, so a ticket tells which attempt a result came from.
"""

import itertools
from dataclasses import dataclass

from .points import ANSWER, REQUEST, TICKET, Point
from .server import Server, response
from .story import TWICE, require


@dataclass
class Effect:
    headers: dict | None = None
    body: str | None = None
    # The answer, once it is applied.
    receipt: str | None = None
    # No copy has come yet, or none since the operator said that it had not happened.
    expected: bool = True
    # A copy has come, and a fault holds it before it is applied or dropped.
    held: bool = False


class Oracle:
    def __init__(self, story, points):
        self.story, self.points = story, points
        self.effects = {}
        self.applied = 0
        # The names of the steps that have had a ticket.
        self.ticketed = set()
        self.serials = itertools.count(1)
        # For a step's name, a check to make whenever it is heard from.
        self.preconditions = {}
        self.server = Server(self.handle)
        self.url = f"http://127.0.0.1:{self.server.port}"

    def effect(self, name):
        return self.effects.setdefault(name, Effect())

    def handle(self, connection, target, headers, body):
        _, kind, name = target.split("/")
        if check := self.preconditions.get(name.partition("-")[0]):
            check()
        if kind == "ticket":
            ticket = f"{name}#{next(self.serials)}"
            self.ticketed.add(name)
            self.story.tell(f"oracle gives the ticket {ticket}")
            self.offer(TICKET, target, connection, ticket)
        else:
            self.receive(connection, target, headers, body)

    def receive(self, connection, target, headers, body):
        _, resend, name = target.split("/")
        effect = self.effect(name)
        self.story.tell(f"oracle receives {target}, key {headers.get('idempotency-key')}")
        require(effect.expected or resend == "keyed", TWICE, f"{name} was sent again", name)
        first, copy = (effect.headers, effect.body), (headers, body)
        require(effect.body is None or first == copy, TWICE, f"{name} was {first}, and then {copy}", name)
        require("idempotency-key" in headers, TWICE, f"{name} has no idempotency key", name)
        effect.headers, effect.body, effect.expected, effect.held = headers, body, False, True

        def apply():
            effect.held = False
            if effect.receipt is None:
                effect.receipt = f"{name}#{next(self.serials)}"
                self.applied += 1
            self.offer(ANSWER, target, connection, effect.receipt)

        def drop(last_words=None):
            effect.held = False
            connection.close(last_words)

        self.points.offer(Point(REQUEST, target, apply, drop))

    def offer(self, kind, target, connection, answer):
        self.points.offer(Point(kind, target, lambda: connection.send(response(answer)), connection.close))
