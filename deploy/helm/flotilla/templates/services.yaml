{{- $name := include "flotilla.name" . }}
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  {{- include "flotilla.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "flotilla.selector" . | nindent 4 }}
  ports:
    - {name: redis, port: 6379, targetPort: redis}
    {{- if .Values.clusterPort.enabled }}
    - {name: cluster, port: 7000, targetPort: cluster}
    {{- end }}
    {{- if .Values.sentinelPort.enabled }}
    - {name: sentinel, port: 26379, targetPort: sentinel}
    {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-peers
  {{- include "flotilla.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  # Pods must find each other before any can be ready.
  publishNotReadyAddresses: true
  selector:
    {{- include "flotilla.selector" . | nindent 4 }}
  ports:
    - {name: peer, port: 7946, targetPort: peer}
    - {name: http, port: 9121, targetPort: http}
