"""The right answer for each item, and the items for which a server misbehaves.

Every item has a name and a price of its own, so an answer that reaches the wrong request shows.
"""
REPLICAS = 2

# From these numbers on, items are special.
UNKNOWN = 10_000_000  # the database has no row
SLOW_ROW = 20_000_000  # its row comes 30 ms late
LOCKED_ROW = 30_000_000  # its row comes once nobody holds advisory lock 1
NO_PRICE = 40_000_000  # every replica fails
SILENCE = 50_000_000  # no replica answers

SCHEMA = f"""
CREATE TABLE rows (id bigint PRIMARY KEY);
INSERT INTO rows SELECT generate_series(0, 110000);
INSERT INTO rows SELECT first + generate_series(0, 110000) FROM (VALUES ({SLOW_ROW})) AS t(first);
INSERT INTO rows VALUES ({LOCKED_ROW}), ({NO_PRICE}), ({SILENCE});
CREATE FUNCTION name_of(id bigint) RETURNS text STABLE LANGUAGE plpgsql AS $$ BEGIN
    IF id = {LOCKED_ROW} THEN PERFORM pg_advisory_xact_lock_shared(1);
    ELSIF id >= {SLOW_ROW} AND id < {LOCKED_ROW} THEN PERFORM pg_sleep(0.03);
    END IF;
    RETURN 'item "' || id || '"';
END $$;
CREATE VIEW items AS SELECT id, name_of(id) AS name FROM rows;
"""


def name(item: int) -> str:
    return f'item "{item}"'


def price(item: int) -> int:
    return item * 7 + 3


def request_id(item: int) -> str:
    return f"r{item}"


def fault(item: int, replica: int) -> str | None:
    """For an ordinary item at most one replica misbehaves, so hedging always finds a price."""
    if item >= NO_PRICE:
        return "silence" if item == SILENCE else "error"
    faults = {1: "late", 2: "silence", 3: "error", 4: "reset", 5: "half"}
    return faults.get(item % 200) if item // 200 % REPLICAS == replica else None
