# yaml-language-server: $schema=ingot.schema.json
# `ingot run` runs the jobs whose files have changed, and `ingot plan` says why.
jobs:
  # Put your own tools and commands here.
  test:
    image: alpine:3.22
    # The files that the job sees. An edit to any other runs nothing.
    # inputs: [Makefile, src]
    # Folders that stay warm from run to run.
    # caches: {downloads: /root/.cache}
    steps:
      - ls
    # What `ingot run -o out` writes, and what jobs that need this one get.
    # artifacts: dist
    # reports: {junit: junit.xml}
# skipped: the name of the folder "$(odd)" has special characters
# skipped: "package.json" is not JSON: unexpected end of JSON input
