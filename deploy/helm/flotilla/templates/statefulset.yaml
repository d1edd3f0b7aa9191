{{- $name := include "flotilla.name" . }}
{{- $tls := .Values.tls }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty $tls.existingSecret) }}
{{- if and (gt (int .Values.replicaCount) 0) (lt (int .Values.replicaCount) (int .Values.copies)) }}
{{- fail (printf "replicaCount must be 0 or at least copies (%d), as each copy of a shard needs a pod of its own" (int .Values.copies)) }}
{{- end }}
{{- if and (eq .Values.durability "disk") (not .Values.persistence.enabled) }}
{{- fail "durability=disk needs persistence.enabled: for a cache without volumes, use values-cache.yaml" }}
{{- end }}
{{- if and $tls.requireClientCertificates (not (and $tls.existingSecret $tls.caKey)) }}
{{- fail "tls.requireClientCertificates needs tls.existingSecret and tls.caKey" }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  {{- include "flotilla.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicaCount }}
  serviceName: {{ $name }}-peers
  # No pod is ready before a majority runs.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "flotilla.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "flotilla.selector" . | nindent 8 }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9121"
        prometheus.io/scheme: {{ lower $scheme }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 45 }}
      {{- include "flotilla.pod" . | nindent 6 }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . | quote }}
      {{- end }}
      {{- $affinity := deepCopy .Values.affinity }}
      {{- if .Values.requireSeparateNodes }}
      {{- $apart := dict "topologyKey" "kubernetes.io/hostname" "labelSelector" (dict "matchLabels" (include "flotilla.selector" . | fromYaml)) }}
      {{- $affinity = merge $affinity (dict "podAntiAffinity" (dict "requiredDuringSchedulingIgnoredDuringExecution" (list $apart))) }}
      {{- end }}
      {{- with $affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "flotilla.selector" . | nindent 14 }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "flotilla.selector" . | nindent 14 }}
      containers:
        - name: flotilla
          {{- include "flotilla.container" . | nindent 10 }}
          args:
            - serve
            - --name=$(POD_NAME)
            - --advertise=$(POD_IP)
            - --data-dir=/data/node
            - --join={{ include "flotilla.join" . }}
            - --expect={{ .Values.copies }}
            - --replicas={{ .Values.copies }}
            - --durability={{ .Values.durability }}
            - --cluster-secret-file=/secrets/cluster-secret
            - --kubernetes-api=https://kubernetes.default.svc
            - --kubernetes-account=/var/run/secrets/kubernetes.io/serviceaccount
            - --kubernetes-statefulset={{ $name }}
            - --kubernetes-drain-timeout={{ .Values.drainSeconds }}s
            {{- if .Values.zoneFromNode }}
            - --kubernetes-node=$(NODE_NAME)
            {{- else }}
            - --zone=$(POD_ZONE)
            {{- end }}
            {{- with .Values.maxmemoryPolicy }}
            - --maxmemory-policy={{ . }}
            {{- end }}
            {{- if .Values.clusterPort.enabled }}
            - --cluster-listen=:7000
            {{- end }}
            {{- if .Values.sentinelPort.enabled }}
            - --sentinel-listen=:26379
            {{- end }}
            {{- if or .Values.clusterPort.enabled .Values.sentinelPort.enabled }}
            - --client-advertise=$(POD_NAME).{{ include "flotilla.peersHost" . }}
            {{- end }}
            {{- if $tls.existingSecret }}
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            {{- end }}
            {{- if $tls.requireClientCertificates }}
            - --tls-ca=/tls/{{ $tls.caKey }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          env:
            # As a variable, it also serves the commands that kubectl exec runs.
            - {name: FLOTILLA_PASSWORD_FILE, value: /secrets/password}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- if .Values.zoneFromNode }}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            {{- else }}
            - {name: POD_ZONE, valueFrom: {fieldRef: {fieldPath: "metadata.labels['topology.kubernetes.io/zone']"}}}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: redis, containerPort: 6379}
            - {name: peer, containerPort: 7946}
            - {name: gossip, containerPort: 7946, protocol: UDP}
            - {name: http, containerPort: 9121}
            {{- if .Values.clusterPort.enabled }}
            - {name: cluster, containerPort: 7000}
            {{- end }}
            {{- if .Values.sentinelPort.enabled }}
            - {name: sentinel, containerPort: 26379}
            {{- end }}
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The Service sends new connections for a moment after a pod has been told to stop.
            preStop: {sleep: {seconds: 5}}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets, readOnly: true}
            {{- if $tls.existingSecret }}
            - {name: tls, mountPath: /tls, readOnly: true}
            {{- end }}
      volumes:
        - name: secrets
          secret: {secretName: {{ include "flotilla.secret" . | quote }}, defaultMode: 0440}
        {{- with $tls.existingSecret }}
        - name: tls
          secret: {secretName: {{ . | quote }}, defaultMode: 0440}
        {{- end }}
        {{- if not .Values.persistence.enabled }}
        - {name: data, emptyDir: {}}
        {{- end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.persistence.size }}}
  {{- end }}
