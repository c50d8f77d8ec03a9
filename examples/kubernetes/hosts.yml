# The daemons that execute steps. Their volumes keep steps and cache mounts from one agent to the next.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hosts
spec:
  replicas: 2
  serviceName: hosts
  podManagementPolicy: Parallel
  selector:
    matchLabels: &labels {app.kubernetes.io/name: ingot, app.kubernetes.io/component: host}
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: daemon
          image: ingot
          args: [daemon, serve, --listen, ":7443", --tls, /etc/ingot/tls]
          env:
            # Leave room on the volume for the jobs that are running.
            - {name: INGOT_DISK_BUDGET, value: 70GB}
            - {name: INGOT_PARALLEL, value: "4"}
          ports:
            - {name: daemon, containerPort: 7443}
          securityContext:
            privileged: true
          resources:
            requests: {cpu: "4", memory: 8Gi}
          # The port is open before the daemon is ready, so the daemon itself is asked.
          readinessProbe:
            exec: {command: [ingot, daemon, status]}
            timeoutSeconds: 10
          volumeMounts:
            - {name: home, mountPath: /var/lib/ingot}
            - {name: tls, mountPath: /etc/ingot/tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: host-tls, defaultMode: 0400}
  volumeClaimTemplates:
    # It must be a block volume with ext4 or xfs, as NFS cannot hold overlays.
    - metadata:
        name: home
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: hosts
spec:
  selector: {app.kubernetes.io/name: ingot, app.kubernetes.io/component: host}
  ports:
    - {port: 7443, targetPort: daemon}
  # An agent stays with the host that it has reached first.
  sessionAffinity: ClientIP
  sessionAffinityConfig:
    clientIP: {timeoutSeconds: 86400}
