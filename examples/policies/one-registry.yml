# This goes by names. A lock may pin a name to a digest that the runner already has from elsewhere, so review locks too.
version: 1
keys:
  ci: ci.pub
rules:
  # An image that a job has built is covered by that job's own images.
  one-registry: chain.all(j, j.images.all(i, i.job != "" || i.name.startsWith("registry.example.com/") && !i.imported))
