# For `promtool test rules`: each alert fires for the job "sick", and not for "well".
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'flotilla_shard_leader{job="sick",shard="1",instance="a"}', values: 0x5}
      - {series: 'flotilla_shard_leader{job="well",shard="1",instance="a"}', values: 0x5}
      - {series: 'flotilla_shard_leader{job="well",shard="1",instance="b"}', values: 1x5}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FlotillaShardUnavailable",alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{job="sick"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'flotilla_errors_total{job="sick",code="UNCERTAIN"}', values: 0+5x8}
      - {series: 'flotilla_errors_total{job="well",code="WRONGTYPE"}', values: 0+5x8}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FlotillaCommandsFailing",alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{job="sick"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'flotilla_errors_total{job="sick",code="OOM"}', values: 0+5x8}
      - {series: 'flotilla_errors_total{job="well",code="OOM"}', values: 0 9x7}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FlotillaWritesRefusedForMemory",alertstate="firing"})
        eval_time: 8m
        exp_samples: [{labels: '{job="sick"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'flotilla_ready{job="sick",instance="a"}', values: 1x10 stale}
      - {series: 'flotilla_ready{job="well",instance="a"}', values: 1x10 stale}
      - {series: 'flotilla_ready{job="well",instance="b"}', values: 1x15}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FlotillaClusterGone",alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{job="sick"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'flotilla_members{job="sick"}', values: 3x5}
      - {series: 'flotilla_members_connected{job="sick"}', values: 2x5}
      - {series: 'flotilla_members{job="well"}', values: 3x5}
      - {series: 'flotilla_members_connected{job="well"}', values: 3 3 3 3 2 3}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FlotillaNodeUnreachable",alertstate="firing"})
        eval_time: 5m
        exp_samples: [{labels: '{job="sick"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'flotilla_ready{job="sick"}', values: 0x12}
      - {series: 'flotilla_ready{job="well"}', values: 0x5 1x6}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FlotillaNodeNotReady",alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{job="sick"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'flotilla_shard_replicas_in_sync{job="sick"}', values: 2x20}
      - {series: 'flotilla_shard_replicas_wanted{job="sick"}', values: 3x20}
      - {series: 'flotilla_shard_replicas_in_sync{job="well"}', values: 1x20}
      - {series: 'flotilla_shard_replicas_wanted{job="well"}', values: 1x20}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FlotillaShardUnderReplicated",alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{job="sick"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'flotilla_shard_elections_total{job="sick"}', values: 0+2x15}
      - {series: 'flotilla_shard_elections_total{job="well"}', values: 0 2 4 6x12}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FlotillaFrequentElections",alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{job="sick"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'flotilla_log_sync_duration_seconds_bucket{job="sick",le="0.06"}', values: 0+90x20}
      - {series: 'flotilla_log_sync_duration_seconds_bucket{job="sick",le="0.5"}', values: 0+100x20}
      - {series: 'flotilla_log_sync_duration_seconds_bucket{job="sick",le="+Inf"}', values: 0+100x20}
      - {series: 'flotilla_log_sync_duration_seconds_bucket{job="well",le="0.06"}', values: 0+100x20}
      - {series: 'flotilla_log_sync_duration_seconds_bucket{job="well",le="0.5"}', values: 0+100x20}
      - {series: 'flotilla_log_sync_duration_seconds_bucket{job="well",le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FlotillaSlowDisk",alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{job="sick"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'flotilla_disk_free_bytes{job="sick"}', values: 1e9x10}
      - {series: 'flotilla_memory_used_bytes{job="sick"}', values: 2e9x10}
      - {series: 'flotilla_disk_free_bytes{job="well"}', values: 5e9x10}
      - {series: 'flotilla_memory_used_bytes{job="well"}', values: 2e9x10}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FlotillaDiskFilling",alertstate="firing"})
        eval_time: 10m
        exp_samples: [{labels: '{job="sick"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'flotilla_memory_used_bytes{job="sick"}', values: 95x15}
      - {series: 'flotilla_memory_limit_bytes{job="sick"}', values: 100x15}
      - {series: 'flotilla_memory_evicts{job="sick"}', values: 0x15}
      - {series: 'flotilla_memory_used_bytes{job="well"}', values: 95x15}
      - {series: 'flotilla_memory_limit_bytes{job="well"}', values: 100x15}
      - {series: 'flotilla_memory_evicts{job="well"}', values: 1x15}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FlotillaMemoryNearlyFull",alertstate="firing"})
        eval_time: 15m
        exp_samples: [{labels: '{job="sick"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'flotilla_command_duration_seconds_bucket{job="sick",kind="read",le="0.1"}', values: 0+90x20}
      - {series: 'flotilla_command_duration_seconds_bucket{job="sick",kind="read",le="1"}', values: 0+100x20}
      - {series: 'flotilla_command_duration_seconds_bucket{job="sick",kind="read",le="+Inf"}', values: 0+100x20}
      - {series: 'flotilla_command_duration_seconds_bucket{job="well",kind="read",le="0.1"}', values: 0+100x20}
      - {series: 'flotilla_command_duration_seconds_bucket{job="well",kind="read",le="1"}', values: 0+100x20}
      - {series: 'flotilla_command_duration_seconds_bucket{job="well",kind="read",le="+Inf"}', values: 0+100x20}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FlotillaSlowCommands",alertstate="firing"})
        eval_time: 20m
        exp_samples: [{labels: '{job="sick"}', value: 1}]
  - interval: 1m
    input_series:
      - {series: 'flotilla_moves{job="sick"}', values: 1x130}
      - {series: 'flotilla_moves{job="well"}', values: 1x60 0x69}
    promql_expr_test:
      - expr: count by (job) (ALERTS{alertname="FlotillaMoveStuck",alertstate="firing"})
        eval_time: 130m
        exp_samples: [{labels: '{job="sick"}', value: 1}]
