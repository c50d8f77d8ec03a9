# yaml-language-server: $schema=ingot.schema.json
# `ingot run` runs the jobs whose files have changed, and `ingot plan` says why.
jobs:
  node:
    image: node:22.11.0
    # These folders stay warm from run to run.
    caches: {npm: /root/.npm}
    steps:
      - name: install
        # This step sees only these files, so it stays cached while the code changes.
        inputs: ['**/package.json', package-lock.json]
        run: npm ci
      - npm run lint
      - npm run test --workspaces --if-present
