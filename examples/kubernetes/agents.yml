# Each agent takes one job, has a build host execute it, and exits. A Job then starts a new pod,
# where a Deployment would start the same one again, after a growing delay.
apiVersion: batch/v1
kind: Job
metadata:
  name: agents
spec:
  # As many as the hosts have slots.
  parallelism: 8
  # It is never complete, and never gives up.
  completions: 1000000000
  backoffLimit: 1000000000
  template:
    metadata:
      labels: {app.kubernetes.io/name: ingot, app.kubernetes.io/component: agent}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Once it is told to stop, it finishes its job.
      terminationGracePeriodSeconds: 3600
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: ingot
          args: [agent, --ephemeral, --token-file, /etc/ingot/server/token, --host, "tcp://hosts:7443", --tls, /etc/ingot/tls]
          env:
            - name: INGOT_SERVER
              valueFrom: {secretKeyRef: {name: server, key: url}}
            # Remove this if a public authority has signed the server's certificate.
            - {name: INGOT_CA, value: /etc/ingot/server/ca.pem}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          volumeMounts:
            - {name: home, mountPath: /var/lib/ingot}
            - {name: server, mountPath: /etc/ingot/server, readOnly: true}
            - {name: tls, mountPath: /etc/ingot/tls, readOnly: true}
      volumes:
        - name: home
          emptyDir: {}
        - name: server
          secret: {secretName: server, defaultMode: 0440}
        - name: tls
          secret: {secretName: client-tls, defaultMode: 0440}
