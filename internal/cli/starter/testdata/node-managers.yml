# yaml-language-server: $schema=ingot.schema.json
# `ingot run` runs the jobs whose files have changed, and `ingot plan` says why.
jobs:
  berry:
    image: node:24
    workdir: berry
    # The job sees only these files, so an edit to any other runs nothing.
    inputs: [berry]
    env: {YARN_ENABLE_GLOBAL_CACHE: false}
    # These folders stay warm from run to run.
    caches: {yarn: /root/.yarn/berry/cache}
    steps:
      - name: install
        # This step sees only these files, so it stays cached while the code changes.
        inputs: [berry/package.json, berry/yarn.lock, berry/.yarnrc.yml]
        run: |-
          command -v corepack || npm install --global --force corepack
          corepack enable
          yarn install --immutable
      - yarn run typecheck

  classic:
    image: node:iron
    workdir: classic
    inputs: [classic]
    caches: {yarn: /cache/yarn}
    steps:
      - name: install
        run: |-
          npm install --global --force yarn@1
          yarn install --cache-folder /cache/yarn --frozen-lockfile
        # A step that uses the network runs every time, unless it says how long it may be reused.
        reuse: 24h
      - yarn run test --reporters=default --reporters=jest-junit
    reports: {junit: classic/junit.xml}

  hostile:
    image: node:22
    workdir: hostile
    inputs: [hostile]
    caches: {pnpm: /cache/pnpm}
    steps:
      - name: install
        inputs: [hostile/package.json]
        run: |-
          npm install --global pnpm@10
          pnpm install --store-dir /cache/pnpm
      - pnpm run test

  pnpm:
    image: node:22
    workdir: pnpm
    inputs: [pnpm]
    caches: {pnpm: /cache/pnpm}
    steps:
      - name: install
        inputs: [pnpm/**/package.json, pnpm/pnpm-lock.yaml, pnpm/pnpm-workspace.yaml]
        run: |-
          npm install --global pnpm@9.15.0
          pnpm install --store-dir /cache/pnpm --frozen-lockfile
      - pnpm --recursive --if-present run build
      - name: test
        env: {NODE_OPTIONS: --test-reporter=spec --test-reporter-destination=stdout --test-reporter=junit --test-reporter-destination=junit.xml}
        run: pnpm run test
    reports: {junit: pnpm/junit.xml}
