# Renders a small site, checks its links, and packs it.
name: example-site

defaults:
  image: busybox:1.37
  network: none

jobs:
  render:
    inputs: [pages, render.awk]
    run: |
      mkdir public
      for page in pages/*.txt; do
        name=$(basename "$page" .txt)
        awk -f render.awk "$page" > "public/$name.html"
        echo "rendered $name.html"
      done
    artifacts: public

  links:
    needs: render
    inputs: test
    run: sh test/links.sh public junit.xml
    reports: {junit: junit.xml}

  package:
    needs: [render, links]
    inputs: []
    steps:
      - tar -czf site.tar.gz public
      - name: list the archive
        run: tar -tzf site.tar.gz | sort
    artifacts: site.tar.gz
