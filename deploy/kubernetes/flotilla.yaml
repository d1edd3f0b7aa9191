# Generated from deploy/helm/flotilla by generate.sh. It needs a Secret: see docs/deploy.md.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: flotilla
  namespace: "flotilla"
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/instance: "flotilla"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: flotilla
      app.kubernetes.io/instance: "flotilla"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: flotilla
  namespace: "flotilla"
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/instance: "flotilla"
---
# A pod that starts asks for its node's zone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "flotilla:flotilla:zone"
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/instance: "flotilla"
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: "flotilla:flotilla:zone"
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/instance: "flotilla"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "flotilla:flotilla:zone"}
subjects:
  - {kind: ServiceAccount, name: flotilla, namespace: "flotilla"}
---
# A pod that is told to stop asks whether it is surplus.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flotilla
  namespace: "flotilla"
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/instance: "flotilla"
rules:
  - {apiGroups: [apps], resources: [statefulsets/scale], resourceNames: [flotilla], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla
  namespace: "flotilla"
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/instance: "flotilla"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flotilla}
subjects:
  - {kind: ServiceAccount, name: flotilla, namespace: "flotilla"}
---
apiVersion: v1
kind: Service
metadata:
  name: flotilla
  namespace: "flotilla"
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/instance: "flotilla"
spec:
  type: ClusterIP
  selector:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/instance: "flotilla"
  ports:
    - {name: redis, port: 6379, targetPort: redis}
---
apiVersion: v1
kind: Service
metadata:
  name: flotilla-peers
  namespace: "flotilla"
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/instance: "flotilla"
spec:
  clusterIP: None
  # Pods must find each other before any can be ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/instance: "flotilla"
  ports:
    - {name: peer, port: 7946, targetPort: peer}
    - {name: http, port: 9121, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: flotilla
  namespace: "flotilla"
  labels:
    app.kubernetes.io/name: flotilla
    app.kubernetes.io/instance: "flotilla"
spec:
  replicas: 3
  serviceName: flotilla-peers
  # No pod is ready before a majority runs.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: flotilla
      app.kubernetes.io/instance: "flotilla"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: flotilla
        app.kubernetes.io/instance: "flotilla"
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9121"
        prometheus.io/scheme: http
    spec:
      serviceAccountName: flotilla
      terminationGracePeriodSeconds: 645
      # A Service's variables, such as FLOTILLA_PORT, would be taken for flags.
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: flotilla
              app.kubernetes.io/instance: "flotilla"
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: flotilla
              app.kubernetes.io/instance: "flotilla"
      containers:
        - name: flotilla
          image: "flotilla:v0.1.0"
          imagePullPolicy: IfNotPresent
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          args:
            - serve
            - --name=$(POD_NAME)
            - --advertise=$(POD_IP)
            - --data-dir=/data/node
            - --join=flotilla-0.flotilla-peers.flotilla.svc.cluster.local,flotilla-1.flotilla-peers.flotilla.svc.cluster.local,flotilla-2.flotilla-peers.flotilla.svc.cluster.local,flotilla-peers.flotilla.svc.cluster.local
            - --expect=3
            - --replicas=3
            - --durability=disk
            - --cluster-secret-file=/secrets/cluster-secret
            - --kubernetes-api=https://kubernetes.default.svc
            - --kubernetes-account=/var/run/secrets/kubernetes.io/serviceaccount
            - --kubernetes-statefulset=flotilla
            - --kubernetes-drain-timeout=600s
            - --kubernetes-node=$(NODE_NAME)
          env:
            # As a variable, it also serves the commands that kubectl exec runs.
            - {name: FLOTILLA_PASSWORD_FILE, value: /secrets/password}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports:
            - {name: redis, containerPort: 6379}
            - {name: peer, containerPort: 7946}
            - {name: gossip, containerPort: 7946, protocol: UDP}
            - {name: http, containerPort: 9121}
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: HTTP}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: HTTP}
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The Service sends new connections for a moment after a pod has been told to stop.
            preStop: {sleep: {seconds: 5}}
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 250m
              memory: 1Gi
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secrets, mountPath: /secrets, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: "flotilla", defaultMode: 0440}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 8Gi}
