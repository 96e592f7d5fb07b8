apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ringshard
  namespace: ringshard-system
spec:
  groups:
  - name: ringshard
    rules:
    - expr: max by (ring) (ringshard_ring_available_shards * ( ringshard_ring_busy_workers
        / ringshard_ring_workers + clamp_max(ringshard_ring_waiting_requests / ringshard_ring_workers,
        1))) / 0.7
      record: ring:ringshard_wanted_shards
    - alert: RingshardPartitionsUnowned
      annotations:
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardpartitionsunowned
        summary: '{{ $value }} partitions of ring {{ $labels.ring }} have no shard,
          so their objects are not reconciled.'
      expr: max by (ring) (ringshard_ring_partitions_unowned) > 0
      for: 3m
      labels:
        severity: critical
    - alert: RingshardNotServing
      annotations:
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardnotserving
        summary: Some objects of ring {{ $labels.ring }} are not reconciled, or too
          late. Its Serving condition gives the shard, the cause and the fix.
      expr: max by (namespace, ring) (ringshard_ring_serving) == 0 and max by (namespace,
        ring) (ringshard_ring_partitions_held) > 0
      for: 5m
      labels:
        severity: critical
    - alert: RingshardNotReady
      annotations:
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardnotready
        summary: Some objects of ring {{ $labels.ring }} may be seen by no shard.
          Its Ready condition gives the cause and the fix.
      expr: max by (ring) (ringshard_ring_ready) == 0
      for: 30m
      labels:
        severity: warning
    - alert: RingshardHandoverStuck
      annotations:
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardhandoverstuck
        summary: A hand-over in ring {{ $labels.ring }} does not finish.
      expr: max by (ring) (ringshard_ring_oldest_handover_seconds) > 120
      for: 3m
      labels:
        severity: critical
    - alert: RingshardWebhookFailing
      annotations:
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardwebhookfailing
        summary: New objects of ring {{ $labels.ring }} are not labelled at admission.
      expr: sum by (ring) (rate(ringshard_webhook_requests_total{result="error"}[5m]))
        > 0 or sum by (ring) (rate(ringshard_labeller_webhook_misses_total[5m])) >
        0
      for: 10m
      labels:
        severity: warning
    - alert: RingshardLabellingFailing
      annotations:
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardlabellingfailing
        summary: The sharder cannot label some objects of ring {{ $labels.ring }},
          so no shard sees them.
      expr: sum by (ring) (rate(ringshard_labeller_errors_total[10m])) > 0
      for: 15m
      labels:
        severity: warning
    - alert: RingshardPartitionsNotOpening
      annotations:
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardpartitionsnotopening
        summary: A shard of ring {{ $labels.ring }} holds partitions that it does
          not reconcile.
      expr: max by (ring, pod) (ringshard_shard_partitions_held - ringshard_shard_partitions_open)
        > 0
      for: 5m
      labels:
        severity: critical
    - alert: RingshardShardsFencing
      annotations:
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardshardsfencing
        summary: Shards of ring {{ $labels.ring }} keep stopping because they cannot
          renew their Leases.
      expr: max by (ring) (increase(ringshard_shard_fences_total[30m])) > 3
      labels:
        severity: warning
    - alert: RingshardRingMissing
      annotations:
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardringmissing
        summary: Shards run for ring {{ $labels.ring }}, which does not exist, so
          they reconcile nothing.
      expr: max by (ring) (ringshard_shard_ring_missing) > 0
      for: 3m
      labels:
        severity: critical
    - alert: RingshardNoLeader
      annotations:
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardnoleader
        summary: No sharder leads, or none is scraped. A shard that fails now is not
          replaced.
      expr: absent(leader_election_master_status{name="ringshard-sharder"} == 1) and
        on () (absent(ringshard_shard_planning) or count(ringshard_shard_partitions_held
        unless ringshard_shard_planning))
      for: 5m
      labels:
        severity: critical
    - alert: RingshardNoPlanner
      annotations:
        summary: No shard of the embedded ring {{ $labels.ring }} works or writes
          its table. Their logs say what they wait for.
      expr: max by (namespace, ring) (ringshard_shard_planning) == 0
      for: 10m
      labels:
        severity: critical
    - alert: RingshardCertificateExpiring
      annotations:
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardcertificateexpiring
        summary: The webhook's certificate expires within 14 days and has not been
          replaced.
      expr: min(ringshard_webhook_certificate_expiration_timestamp_seconds > 0) -
        time() < 14 * 24 * 3600
      for: 1h
      labels:
        severity: warning
