# `jobs` holds the jobs of the run, so this is about the same commit, even where the result was reused.
version: 1
keys:
  ci: ci.pub
rules:
  same-commit: '!run.source.dirty'
  tests-pass: jobs.test.status == "passed" && jobs.test.reports.tests.failed == 0 && jobs.test.reports.tests.passed > 0
  coverage: jobs.test.reports.coverage.percent >= 80
