# Prometheus alert rules for Flotilla. Give each cluster a job, or a namespace, of its own.
groups:
  - name: flotilla
    rules:
      - alert: FlotillaShardUnavailable
        expr: max by (namespace, job, shard) (flotilla_shard_leader) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Shard {{ $labels.shard }} has no leader, so its keys are not served.
          action: Run `flotilla status`, and bring back the nodes that it names with their data directories.

      - alert: FlotillaCommandsFailing
        expr: sum without (code) (rate(flotilla_errors_total{code=~"UNAVAILABLE|UNCERTAIN|MISCONF"}[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Commands through {{ $labels.instance }} fail because a shard cannot serve them.
          action: Run `flotilla status` against this node. Look for a lost majority, a partition or a full disk.

      - alert: FlotillaWritesRefusedForMemory
        expr: rate(flotilla_errors_total{code="OOM"}[2m]) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Writes through {{ $labels.instance }} are refused because a shard is full.
          action: Raise maxmemory, add nodes, delete keys, or set a maxmemory-policy that evicts.

      - alert: FlotillaClusterGone
        expr: flotilla_ready offset 10m unless on (namespace, job) flotilla_ready
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No node of the cluster of {{ $labels.instance }} can be scraped.
          action: Check that the nodes run, and that Prometheus reaches their HTTP ports.

      - alert: FlotillaNodeUnreachable
        expr: max by (namespace, job) (flotilla_members - flotilla_members_connected) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A member is down, or cut off from another.
          action: Run `flotilla status` to see which. Start it again or mend the network, and stop no other node meanwhile.

      - alert: FlotillaNodeNotReady
        expr: flotilla_ready == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs but is not ready for clients."
          action: Its /readyz gives the reason and its log the detail. Check --join, the cluster secret and the peer port.

      - alert: FlotillaShardUnderReplicated
        expr: flotilla_shard_replicas_in_sync < flotilla_shard_replicas_wanted
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Shard {{ $labels.shard }} has too few replicas that keep up.
          action: Run `flotilla status`. Add a node if one is gone for good, or check the disk and network of the one that lags.

      - alert: FlotillaFrequentElections
        expr: max by (namespace, job, shard) (increase(flotilla_shard_elections_total[15m])) > 12
        labels: {severity: warning}
        annotations:
          summary: Shard {{ $labels.shard }} keeps changing its leader, and each change pauses its clients.
          action: Look for CPU throttling, slow syncs or packet loss. On a slow network, raise --election-timeout.

      - alert: FlotillaSlowDisk
        expr: histogram_quantile(0.99, rate(flotilla_log_sync_duration_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Syncs on {{ $labels.instance }} take over 100 ms, and writes wait for them.
          action: Move the data directory to a faster disk, or to one that nothing else keeps busy.

      - alert: FlotillaDiskFilling
        expr: flotilla_disk_free_bytes < flotilla_memory_used_bytes + 256 * 2^20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} may not have the disk space for its next snapshots."
          action: Grow the volume or free some space. On a full disk, writes are refused.

      - alert: FlotillaMemoryNearlyFull
        expr: flotilla_memory_used_bytes / (flotilla_memory_limit_bytes > 0) > 0.9 and flotilla_memory_evicts == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has used 90% of maxmemory and will not evict."
          action: Raise maxmemory, add nodes, or set a maxmemory-policy that evicts, before writes are refused.

      - alert: FlotillaSlowCommands
        expr: histogram_quantile(0.99, sum without (kind) (rate(flotilla_command_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One command in a hundred through {{ $labels.instance }} takes over 250 ms.
          action: Read SLOWLOG GET. If no command stands out, compare the sync times and the CPU use of the nodes.

      - alert: FlotillaMoveStuck
        expr: max by (namespace, job) (flotilla_moves) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: Data has been on the move between nodes for two hours.
          action: Run `flotilla status` twice to see whether it advances. Check the target's memory, disk and log.
