# A pure cache: it keeps its data in memory alone, evicts the least recently used keys, and
# needs no volumes. It outlives any one pod, and starts empty if all stop together.
durability: memory
maxmemoryPolicy: allkeys-lru
persistence:
  enabled: false
