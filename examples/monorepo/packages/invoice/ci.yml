jobs:
  invoice:
    uses: node-test
    with: {package: invoice}
    # A job's own keys go over the template's.
    env: {TZ: Asia/Tokyo}
