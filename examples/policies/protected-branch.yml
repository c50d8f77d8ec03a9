# A clean commit of a protected branch. Put your own repository in.
version: 1
keys:
  ci: ci.pub
rules:
  repository: run.source.repository == "git.example.com/team/shop"
  protected-branch:
    require: run.scope == "trusted" && run.source.branch == "main"
    message: releases are built from main
  clean-commit: '!run.source.dirty'
  # Another file of the same commit could have jobs of the same names.
  pipeline: run.pipeline.file == "ingot.yml"
