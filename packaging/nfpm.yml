# The .deb and the .rpm. Paths start at the folder that scripts/dist stages.
name: ingot
version: ${PACKAGE_VERSION}
version_schema: none
arch: ${PACKAGE_ARCH}
section: devel
maintainer: Ingot
description: |-
  CI engine that runs a pipeline the same way everywhere
  Ingot compiles ingot.yml for an embedded BuildKit, and does no work twice.
  One program is the command, the daemon, the server and the agent.

contents:
  - {src: ingot, dst: /usr/bin/ingot, file_info: {mode: 0755}}
  - {src: ingot.1.gz, dst: /usr/share/man/man1/ingot.1.gz, file_info: &public {mode: 0644}}
  - {src: common/README.md, dst: /usr/share/doc/ingot/README.md, file_info: *public}
  - {src: NOTICES, dst: /usr/share/doc/ingot/NOTICES, file_info: *public}
  - {src: common/completions/ingot.bash, dst: /usr/share/bash-completion/completions/ingot, file_info: *public}
  - {src: common/completions/ingot.fish, dst: /usr/share/fish/vendor_completions.d/ingot.fish, file_info: *public}
  - {src: common/completions/ingot.zsh, dst: /usr/share/zsh/vendor-completions/_ingot, file_info: *public, packager: deb}
  - {src: common/completions/ingot.zsh, dst: /usr/share/zsh/site-functions/_ingot, file_info: *public, packager: rpm}
  - {src: packaging/ingot-server.service, dst: /usr/lib/systemd/system/ingot-server.service, file_info: *public}
  - {src: packaging/ingot-agent.service, dst: /usr/lib/systemd/system/ingot-agent.service, file_info: *public}
  - {dst: /etc/ingot, type: dir, file_info: {mode: 0755}}
  # These hold a token or a database's password, and only systemd reads them.
  - {src: packaging/server.env, dst: /etc/ingot/server.env, type: config|noreplace, file_info: &private {mode: 0600}}
  - {src: packaging/agent.env, dst: /etc/ingot/agent.env, type: config|noreplace, file_info: *private}

scripts:
  postinstall: packaging/after-install
  preremove: packaging/before-remove

overrides:
  deb:
    # Docker's containerd.io brings its own runc, and apt would remove it to install another.
    depends: [runc (>= 1.1) | containerd.io, git, ca-certificates, uidmap, passwd]
    recommends: [openssh-client]
  rpm:
    depends: [runc >= 1.1, git-core, ca-certificates, shadow-utils, /bin/sh]
    recommends: [openssh-clients]

rpm:
  buildhost: localhost
