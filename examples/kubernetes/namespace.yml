apiVersion: v1
kind: Namespace
metadata:
  name: ingot
  labels:
    # A build host runs containers of its own.
    pod-security.kubernetes.io/enforce: privileged
