# The gateway beside one server. The server listens on loopback, so the gateway is the only way in.
# The demo's synthetic finance server stands in for yours. For several replicas, see the Helm chart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: finance-gateway
data:
  gateway.yaml: |
    listen: 0.0.0.0:8080
    public_url: https://finance.example.com
    admin: { listen: 0.0.0.0:9090 }
    state_dir: /var/lib/mcp-pep
    watch: true   # follows edits of this ConfigMap
    issuers:
      - issuer: https://login.example.com
    servers:
      finance:
        url: http://127.0.0.1:8002/mcp
        path: /mcp
        policy: policy.yaml
  policy.yaml: |
    rules:
      - name: see-payments
        effect: allow
        tools: [list_payments]
        scopes: [payments:read]
---
apiVersion: v1
kind: Service
metadata:
  name: finance
spec:
  selector: { app: finance }
  ports:
    - { name: http, port: 8080, targetPort: mcp }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: finance
spec:
  replicas: 1
  serviceName: finance
  selector:
    matchLabels: { app: finance }
  template:
    metadata:
      labels: { app: finance }
    spec:
      automountServiceAccountToken: false   # only the gateway gets the token, from the volume below
      terminationGracePeriodSeconds: 40   # the sleep, limits.drain, and time to close the trail
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        # With this restartPolicy, the server starts before the gateway and stops after it has drained.
        - name: server
          restartPolicy: Always
          image: mcp-pep-demo:0.2.0
          args:
            - finance
            - --listen=127.0.0.1:8002
            - --issuer=https://finance.example.com
            - --jwks-url=http://127.0.0.1:8080/.well-known/jwks.json
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      containers:
        - name: gateway
          image: mcp-pep:0.2.0
          ports:
            - { name: mcp, containerPort: 8080 }
            - { name: admin, containerPort: 9090 }   # no authentication: keep it out of the Service
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 5
          lifecycle:
            # The gateway stops accepting at SIGTERM, so the pod must first leave the Service.
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 100m, memory: 64Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /etc/mcp-pep, readOnly: true }
            - { name: state, mountPath: /var/lib/mcp-pep }
            - { name: tmp, mountPath: /tmp }
            - { name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true }
      volumes:
        - name: config
          configMap: { name: finance-gateway }
        # `audit report` writes temporary files.
        - name: tmp
          emptyDir: {}
        # For fetching the cluster's keys, if the cluster is an issuer.
        - name: account
          projected:
            sources:
              - serviceAccountToken: { path: token }
              - configMap:
                  name: kube-root-ca.crt
                  items: [{ key: ca.crt, path: ca.crt }]
  # The keys, the store and the audit trail outlive the pod.
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
