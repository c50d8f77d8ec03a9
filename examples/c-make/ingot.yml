# Builds a C program with make, which compiles only the files that have changed.
name: example-c-make

defaults:
  image: gcc:14
  network: none

jobs:
  build:
    inputs: [Makefile, src]
    # The objects outlive the run. A file that differs from the one last built here
    # looks newer to make, also after going back to an older commit. The lock keeps
    # two runs from compiling into the folder at once.
    caches:
      objects: {path: /objects, sharing: locked}
    run: make -j "$(nproc)" OBJ=/objects
    artifacts: greet

  test:
    needs: build
    # No source: if an edit leaves the program's bytes the same, this stays cached.
    inputs: []
    run: ./greet Ada | grep Ada
