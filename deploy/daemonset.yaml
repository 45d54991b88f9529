# One agent on each node. docs/install.md tells how to build the image and make the secret.
apiVersion: v1
kind: Namespace
metadata:
  name: stackweave
  labels:
    # The lower levels forbid hostPID, hostPath and added capabilities.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: stackweave
  namespace: stackweave
data:
  agent.yaml: |
    retention: 2d
    max-size: 1G
    memory-limit: 384M
    # pyroscope: http://pyroscope.monitoring:4040
    # parca: grpc://parca.monitoring:7070
    # otlp: grpc://otel-collector.monitoring:4317
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: stackweave
  namespace: stackweave
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: stackweave
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stackweave
    spec:
      hostPID: true
      # Names come from the node's files, under /proc/1/root, so the agent needs no access to the API server.
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
        kubernetes.io/arch: amd64
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: stackweave:latest
          imagePullPolicy: IfNotPresent
          args:
            - agent
            - --config=/etc/stackweave/agent.yaml
            - --node=$(NODE_NAME)
            - --listen=:7171
            - --token-file=/etc/stackweave-token/token
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: http
              containerPort: 7171
          readinessProbe:
            httpGet:
              path: /healthz
              port: http
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              memory: 768Mi
          securityContext:
            # Kubernetes passes capabilities on to no other user.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # Add SYS_ADMIN for nodes where kernel.perf_event_paranoid is above 2, as on Debian and Ubuntu.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH, CHECKPOINT_RESTORE]
            seccompProfile:
              type: RuntimeDefault
            # The default profiles keep a container from reading processes outside it.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - {name: history, mountPath: /var/lib/stackweave}
            - {name: config, mountPath: /etc/stackweave, readOnly: true}
            - {name: token, mountPath: /etc/stackweave-token, readOnly: true}
      volumes:
        - name: history
          hostPath: {path: /var/lib/stackweave-pod, type: DirectoryOrCreate}
        - name: config
          configMap: {name: stackweave}
        - name: token
          secret: {secretName: stackweave-token, defaultMode: 256} # 0400
