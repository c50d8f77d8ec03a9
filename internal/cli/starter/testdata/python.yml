# yaml-language-server: $schema=ingot.schema.json
# `ingot run` runs the jobs whose files have changed, and `ingot plan` says why.
jobs:
  django:
    image: python:3.13
    workdir: django
    # The job sees only these files, so an edit to any other runs nothing.
    inputs: [django]
    # These folders stay warm from run to run.
    caches: {pip: /root/.cache/pip}
    steps:
      - name: install
        run: pip install -r requirements.txt
        # A step that uses the network runs every time, unless it says how long it may be reused.
        reuse: 24h
      - python manage.py test

  library:
    image: python:3.11
    workdir: library
    inputs: [library]
    caches: {pip: /root/.cache/pip}
    steps:
      - name: install
        # This step sees only these files, so it stays cached while the code changes.
        inputs: []
        run: pip install pytest
      - run: pip install --editable '.[test]'
        reuse: 24h
      - python -m pytest --junitxml junit.xml
    reports: {junit: library/junit.xml}

  pip:
    image: python:3.12.4
    workdir: pip
    inputs: [pip]
    caches: {pip: /root/.cache/pip}
    steps:
      - name: install
        inputs: [pip/requirements.txt, pip/requirements-dev.txt]
        run: pip install -r requirements.txt -r requirements-dev.txt pytest
      - python -m pytest --junitxml junit.xml
    reports: {junit: pip/junit.xml}

  unlocked:
    image: python:3.13
    workdir: unlocked
    inputs: [unlocked]
    caches: {uv: /cache/uv}
    steps:
      - name: uv
        inputs: []
        run: pip install uv
      # Only this step uses the cache: uv would reuse its build of your own code after an edit.
      - name: install
        env: {UV_CACHE_DIR: /cache/uv, UV_LINK_MODE: copy}
        run: uv sync --no-install-local
        reuse: 24h
      - run: uv run python -m compileall -x /.venv/ -q .
        reuse: 24h

  uv:
    image: python:3.13
    workdir: uv
    inputs: [uv]
    caches: {uv: /cache/uv}
    steps:
      - name: uv
        inputs: []
        run: pip install uv
      - name: install
        inputs: [uv/**/pyproject.toml, uv/uv.lock]
        env: {UV_CACHE_DIR: /cache/uv, UV_LINK_MODE: copy}
        run: |-
          uv sync --no-install-local --frozen --all-packages --group dev
          uv pip install pytest
      - run: uv run --locked --all-packages --group dev python -m pytest --junitxml junit.xml
        reuse: 24h
    reports: {junit: uv/junit.xml}
