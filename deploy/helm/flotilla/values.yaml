# Nodes. Change it at any time, here or with kubectl scale. Zero stops the cluster and keeps its data.
replicaCount: 3

image:
  repository: flotilla
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# These two are fixed at the first installation.
# Copies of each shard.
copies: 3
# disk, or memory for a pure cache: see values-cache.yaml.
durability: disk

# What to evict when memory is full. Empty leaves it to CONFIG SET, and at first evicts nothing.
maxmemoryPolicy: ""
# More flags of `flotilla serve`, such as --replace-after=5m.
extraArgs: []
extraEnv: []

# A node's data may take about 70% of its memory limit.
resources:
  requests: {cpu: 250m, memory: 1Gi}
  limits: {memory: 1Gi}

persistence:
  enabled: true
  # Five times the memory limit and 1 GiB more is room for logs, snapshots and a backup.
  size: 8Gi
  storageClass: ""

auth:
  # A Secret with the keys password and cluster-secret. Default: one with random values, made once.
  # Set it if you use `helm template` or a GitOps tool, which would make new values each time.
  existingSecret: ""

tls:
  # A Secret with tls.crt and tls.key, with which the client and HTTP ports speak only TLS.
  existingSecret: ""
  # Its key that holds the authority. Empty if a public one signed the certificate.
  caKey: ca.crt
  requireClientCertificates: false

service:
  type: ClusterIP
  annotations: {}

# Ports for clients that are set up for Redis Cluster (7000) or Sentinel (26379).
clusterPort:
  enabled: false
sentinelPort:
  enabled: false

# Lets a pod read its Kubernetes node's zone, by a ClusterRole. Without it a pod takes the
# zone from its own label topology.kubernetes.io/zone, if the cluster sets that.
zoneFromNode: true
# Refuses to put two pods on one Kubernetes node, instead of only avoiding it.
requireSeparateNodes: false

# How long a surplus pod may take to hand its data over.
drainSeconds: 600

backup:
  enabled: false
  schedule: "0 3 * * *"
  keep: 7
  # A claim for the files. Default: one of this size and class, which outlives the release.
  existingClaim: ""
  size: 16Gi
  storageClass: ""
  resources:
    requests: {cpu: 100m, memory: 64Mi}

clusterDomain: cluster.local
podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
