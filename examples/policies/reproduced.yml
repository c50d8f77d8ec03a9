version: 1
keys:
  ci: ci.pub
reproducers:
  second: second.pub
rules:
  reproduced: '"second" in job.reproduced_by'
