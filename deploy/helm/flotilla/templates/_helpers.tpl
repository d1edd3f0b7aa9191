{{/* Short enough for the suffixes of pods, revisions and jobs. */}}
{{- define "flotilla.name" -}}
{{- ternary .Release.Name (printf "%s-flotilla" .Release.Name) (contains "flotilla" .Release.Name) | trunc 45 | trimSuffix "-" -}}
{{- end -}}

{{- define "flotilla.selector" -}}
app.kubernetes.io/name: flotilla
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "flotilla.metadata" -}}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "flotilla.selector" . | nindent 2 }}
{{- end -}}

{{- define "flotilla.host" -}}
{{ include "flotilla.name" . }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{- define "flotilla.peersHost" -}}
{{ include "flotilla.name" . }}-peers.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end -}}

{{/* The founders, and then all pods. It never depends on their number, so scaling restarts none. */}}
{{- define "flotilla.join" -}}
{{- range until (int .Values.copies) }}{{ include "flotilla.name" $ }}-{{ . }}.{{ include "flotilla.peersHost" $ }},{{ end }}
{{- include "flotilla.peersHost" . -}}
{{- end -}}

{{- define "flotilla.secret" -}}
{{ .Values.auth.existingSecret | default (include "flotilla.name" .) }}
{{- end -}}

{{- define "flotilla.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{- define "flotilla.pod" -}}
# A Service's variables, such as FLOTILLA_PORT, would be taken for flags.
enableServiceLinks: false
securityContext:
  {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}
