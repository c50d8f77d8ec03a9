jobs:
  money:
    uses: node-test
    with: {package: money}
