jobs:
  cart:
    uses: node-test
    with: {package: cart}
