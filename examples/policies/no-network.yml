version: 1
keys:
  ci: ci.pub
rules:
  no-network: chain.all(j, !j.weaknesses.network)
  # A job with the network may have filled one.
  no-cache-mounts: chain.all(j, size(j.weaknesses.cache_mounts) == 0)
