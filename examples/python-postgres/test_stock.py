import os

import psycopg
import pytest

import stock


@pytest.fixture
def db():
    with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
        yield connection
        connection.rollback()


def test_deliveries_add_up(db):
    stock.add(db, "bolt", 3)
    assert stock.add(db, "bolt", 4) == 7


def test_count_is_never_negative(db):
    with pytest.raises(psycopg.errors.CheckViolation):
        stock.add(db, "nut", -1)
