# Migrates a fresh PostgreSQL database, and tests Python code against it.
name: example-python-postgres

jobs:
  test:
    image: python:3.13
    caches: {pip: /root/.cache/pip}
    services:
      db:
        image: postgres:17
        env: {POSTGRES_PASSWORD: test}
        # Over TCP, because the image first runs a temporary server on a socket.
        ready: pg_isready -h 127.0.0.1
    env:
      DATABASE_URL: postgresql://postgres:test@db/postgres
    steps:
      - name: install
        inputs: requirements.txt
        run: pip install -r requirements.txt
      # The database starts here. These two steps are reused together or not at
      # all, so a cached migration never leaves the tests an empty database.
      - python migrate.py
      - python -m pytest --junitxml junit.xml
    reports: {junit: junit.xml}
