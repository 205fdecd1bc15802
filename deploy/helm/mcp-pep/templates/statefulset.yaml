{{- $needsTmp := true }}
{{- range .Values.extraVolumeMounts }}
{{- if eq (clean .mountPath) "/tmp" }}{{ $needsTmp = false }}{{ end }}
{{- end }}
{{- $mayRunCommands := contains `"command"` (toJson .Values.config.servers_dir) }}
{{- range .Values.config.servers }}
{{- if .command }}{{ $mayRunCommands = true }}{{ end }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "mcp-pep.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  serviceName: {{ .Release.Name }}-admin
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "mcp-pep.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "mcp-pep.labels" . | nindent 8 }}
      annotations:
        # These settings need a restart. The gateway reloads the others.
        checksum/fixed-settings: {{ pick .Values.config "store" "audit" | toJson | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      # The pod gets the service account's files only if the configuration names one of them.
      automountServiceAccountToken: {{ contains "/run/secrets/kubernetes.io/serviceaccount/" (toJson .Values.config) }}
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      enableServiceLinks: false
      {{- if $mayRunCommands }}
      # The pod's pause container is then process 1, and reaps what a stdio server leaves behind.
      shareProcessNamespace: true
      {{- end }}
      terminationGracePeriodSeconds: {{ add .Values.shutdown.delaySeconds .Values.shutdown.drainSeconds 10 }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "mcp-pep.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      {{- with .Values.sidecars }}
      # With this restartPolicy, each starts before the gateway and stops after it has drained.
      initContainers:
        {{- $confined := dict "allowPrivilegeEscalation" false "capabilities" (dict "drop" (list "ALL")) }}
        {{- range . }}
        - {{ mergeOverwrite (dict "securityContext" (deepCopy $confined)) . (dict "restartPolicy" "Always") | toJson }}
        {{- end }}
      {{- end }}
      containers:
        - name: gateway
          image: {{ .Values.image | quote }}
          env: {{ toJson .Values.env }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - { name: mcp, containerPort: 8080 }
            - { name: admin, containerPort: 9090 }
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: { seconds: {{ .Values.shutdown.delaySeconds }} }
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # Whole folders, since a subPath mount never sees a change.
          volumeMounts:
            - { name: config, mountPath: /etc/mcp-pep, readOnly: true }
            - { name: state, mountPath: /var/lib/mcp-pep }
            {{- if $needsTmp }}
            - { name: gateway-tmp, mountPath: /tmp }
            {{- end }}
            {{- if .Values.keysSecret }}
            - { name: keys, mountPath: /etc/mcp-pep-keys, readOnly: true }
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ .Release.Name }} }
        {{- if $needsTmp }}
        # `audit report` and stdio servers write temporary files.
        - name: gateway-tmp
          emptyDir: {}
        {{- end }}
        {{- with .Values.keysSecret }}
        - name: keys
          secret:
            secretName: {{ quote . }}
            items: [{ key: keys.json, path: keys.json }]
            defaultMode: 0440
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.storage.size }} }
