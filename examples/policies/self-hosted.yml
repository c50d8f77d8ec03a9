# The key is what proves whose runner it was. Give your hosts `capabilities: self-hosted` in their config.yml.
version: 1
keys:
  ci: ci.pub
rules:
  own-runner: chain.all(j, j.signer == "ci" && "self-hosted" in j.runner.capabilities)
  unprivileged: chain.all(j, !j.weaknesses.privileged && !j.weaknesses.host_loopback && size(j.weaknesses.devices) == 0)
