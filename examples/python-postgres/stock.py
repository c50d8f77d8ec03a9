"""Keeps count of the items in a warehouse."""


def add(db, item, count):
    """Adds to an item's count, and returns the new one."""
    query = """
        INSERT INTO stock VALUES (%s, %s)
        ON CONFLICT (item) DO UPDATE SET count = stock.count + excluded.count
        RETURNING count
    """
    return db.execute(query, (item, count)).fetchone()[0]
