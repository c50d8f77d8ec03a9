# Build hosts that keep their caches, and agents that each take one job. docs/guides/fleet-install.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ingot
resources: [namespace.yml, hosts.yml, agents.yml]
images:
  # Where you have pushed the image that the repository's Dockerfile builds.
  - {name: ingot, newName: registry.example.com/ingot, newTag: v1.2.3}
