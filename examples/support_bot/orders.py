"""The shop's order database."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass
from datetime import date

_DEMO_DATA = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, item TEXT, status TEXT, carrier TEXT, due TEXT, total REAL);
INSERT INTO orders VALUES (17, 'desk lamp', 'shipped', 'DHL', '2027-03-06', 39.0);
INSERT INTO orders VALUES (23, 'kettle', 'delivered', 'UPS', '2027-02-11', 54.5);
"""


@dataclass
class Order:
    id: int
    item: str
    status: str
    carrier: str
    due: date
    total: float


def find_order(order_id: int) -> Order | None:
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(_DEMO_DATA)
        row = database.execute("SELECT * FROM orders WHERE id = ?", (order_id,)).fetchone()
    return row and Order(*row[:4], date.fromisoformat(row[4]), row[5])
