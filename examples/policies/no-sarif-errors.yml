version: 1
keys:
  ci: ci.pub
rules:
  # Naming the job keeps a run without it from passing.
  scanned: jobs.lint.status == "passed" && has(jobs.lint.reports.sarif)
  no-errors: jobs.all(name, !has(jobs[name].reports.sarif) || jobs[name].reports.sarif.errors == 0)
