{{- define "flotilla.backupJob" -}}
{{- $name := printf "%s-backup" (include "flotilla.name" .) -}}
{{- $tls := .Values.tls -}}
backoffLimit: 5
template:
  metadata:
    # Not the nodes' labels, which would put it behind the Service.
    labels:
      app.kubernetes.io/name: flotilla-backup
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  spec:
    restartPolicy: Never
    automountServiceAccountToken: false
    {{- include "flotilla.pod" . | nindent 4 }}
    containers:
      - name: backup
        {{- include "flotilla.container" . | nindent 8 }}
        args:
          - backup
          - /data
          - --keep={{ .Values.backup.keep }}
          - --addr={{ include "flotilla.host" . }}
          - --password-file=/secrets/password
          {{- if $tls.existingSecret }}
          - {{ empty $tls.caKey | ternary "--tls" (printf "--tls-ca=/tls/%s" $tls.caKey) }}
          {{- end }}
          {{- if $tls.requireClientCertificates }}
          - --tls-cert=/tls/tls.crt
          - --tls-key=/tls/tls.key
          {{- end }}
        resources:
          {{- toYaml .Values.backup.resources | nindent 10 }}
        volumeMounts:
          - {name: backups, mountPath: /data}
          - {name: secrets, mountPath: /secrets, readOnly: true}
          {{- if $tls.existingSecret }}
          - {name: tls, mountPath: /tls, readOnly: true}
          {{- end }}
    volumes:
      - name: backups
        persistentVolumeClaim: {claimName: {{ .Values.backup.existingClaim | default $name | quote }}}
      - name: secrets
        secret:
          secretName: {{ include "flotilla.secret" . | quote }}
          defaultMode: 0440
          items: [{key: password, path: password}]
      {{- with $tls.existingSecret }}
      - name: tls
        secret: {secretName: {{ . | quote }}, defaultMode: 0440}
      {{- end }}
{{- end -}}

{{- if .Values.backup.enabled }}
{{- $name := printf "%s-backup" (include "flotilla.name" .) }}
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
  {{- include "flotilla.metadata" . | nindent 2 }}
spec:
  schedule: {{ .Values.backup.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      {{- include "flotilla.backupJob" . | nindent 6 }}
{{- if not .Values.backup.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $name }}
  {{- include "flotilla.metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.backup.storageClass }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.backup.size }}}
{{- if ne "Bound" (lookup "v1" "PersistentVolumeClaim" .Release.Namespace $name | dig "status" "phase" "") }}
---
# Most storage binds a claim only when a pod uses it, and `helm --wait` waits for that.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-first-{{ .Release.Revision }}
  {{- include "flotilla.metadata" . | nindent 2 }}
spec:
  {{- include "flotilla.backupJob" . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
