from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from enum import Enum
from typing import NotRequired, TypedDict

import stepwell


class Kind(Enum):
    PLAIN = "plain"
    RUSH = "rush"


class Line(TypedDict):
    price: Decimal
    count: NotRequired[int]


@dataclass
class Order:
    due: date
    kind: Kind
    lines: list[Line]
    replaces: "Order | None" = None


@stepwell.step
def main(order: Order):
    total = sum(line["price"] * line.get("count", 1) for line in order.lines)
    return {"result": [total, order.due.strftime("%A"), order.kind], "schema": main.manifest()["input"]}
