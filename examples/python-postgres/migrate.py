"""Creates the tables."""

import os

import psycopg

with psycopg.connect(os.environ["DATABASE_URL"]) as db:
    db.execute("CREATE TABLE stock (item text PRIMARY KEY, count integer NOT NULL CHECK (count >= 0))")
