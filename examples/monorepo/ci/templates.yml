templates:
  node-test:
    params:
      package: {description: The package's folder in packages/.}
    image: node:22
    # Paths start at the project's root, whichever file they stand in.
    inputs: ["packages/${{ args.package }}", packages/money]
    # `inputs` alone keeps an untouched package cached. This skips it even where
    # the cache is cold. A run with no base to compare with tests everything.
    if: changed("packages/" + args.package) || changed("packages/money")
    workdir: packages/${{ args.package }}
    run: node --test
