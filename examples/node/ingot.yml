# Tests a package on two versions of Node, and packs it.
name: example-node

defaults:
  image: node:22
  caches: {npm: /root/.npm}
  before:
    # This step sees only these two files, so it stays cached while the code changes.
    - name: install
      inputs: [package.json, package-lock.json]
      run: npm ci

jobs:
  test:
    matrix: {node: [22, 24]}
    image: node:${{ matrix.node }}
    run: npm test
    reports: {junit: junit.xml}

  pack:
    needs: test # Both instances.
    run: npm pack
    artifacts: "*.tgz"
