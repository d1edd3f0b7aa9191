{{- if not .Values.auth.existingSecret }}
{{- $name := include "flotilla.name" . }}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  {{- include "flotilla.metadata" . | nindent 2 }}
  annotations:
    # It outlives the release, as the volumes do.
    helm.sh/resource-policy: keep
data:
  {{- range list "password" "cluster-secret" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 32 | b64enc) | quote }}
  {{- end }}
{{- end }}
