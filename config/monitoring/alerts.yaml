# spec is also a rule file for a Prometheus without the operator. docs/troubleshooting.md has the remedies.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: ringshard
spec:
  groups:
  - name: ringshard
    rules:
    # The shards that would keep 70 % of the workers busy. A backlog counts as at most as many workers again
    # as there are, since each new shard has to load its share first.
    - record: ring:ringshard_wanted_shards
      expr: >-
        max by (ring) (ringshard_ring_available_shards * ( ringshard_ring_busy_workers / ringshard_ring_workers
        + clamp_max(ringshard_ring_waiting_requests / ringshard_ring_workers, 1))) / 0.7
    - alert: RingshardPartitionsUnowned
      expr: max by (ring) (ringshard_ring_partitions_unowned) > 0
      for: 3m
      labels:
        severity: critical
      annotations:
        summary: "{{ $value }} partitions of ring {{ $labels.ring }} have no shard, so their objects are not reconciled."
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardpartitionsunowned
    - alert: RingshardNotServing
      # A ring in which nobody holds a partition is RingshardPartitionsUnowned's.
      expr: max by (namespace, ring) (ringshard_ring_serving) == 0 and max by (namespace, ring) (ringshard_ring_partitions_held) > 0
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: Some objects of ring {{ $labels.ring }} are not reconciled, or too late. Its Serving condition gives the shard, the cause and the fix.
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardnotserving
    - alert: RingshardNotReady
      expr: max by (ring) (ringshard_ring_ready) == 0
      for: 30m
      labels:
        severity: warning
      annotations:
        summary: Some objects of ring {{ $labels.ring }} may be seen by no shard. Its Ready condition gives the cause and the fix.
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardnotready
    - alert: RingshardHandoverStuck
      expr: max by (ring) (ringshard_ring_oldest_handover_seconds) > 120
      for: 3m
      labels:
        severity: critical
      annotations:
        summary: A hand-over in ring {{ $labels.ring }} does not finish.
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardhandoverstuck
    - alert: RingshardWebhookFailing
      # A webhook that cannot be reached counts no error, but the labeller sees what it missed.
      expr: >-
        sum by (ring) (rate(ringshard_webhook_requests_total{result="error"}[5m])) > 0
        or sum by (ring) (rate(ringshard_labeller_webhook_misses_total[5m])) > 0
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: New objects of ring {{ $labels.ring }} are not labelled at admission.
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardwebhookfailing
    - alert: RingshardLabellingFailing
      expr: sum by (ring) (rate(ringshard_labeller_errors_total[10m])) > 0
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: The sharder cannot label some objects of ring {{ $labels.ring }}, so no shard sees them.
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardlabellingfailing
    - alert: RingshardPartitionsNotOpening
      expr: max by (ring, pod) (ringshard_shard_partitions_held - ringshard_shard_partitions_open) > 0
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: A shard of ring {{ $labels.ring }} holds partitions that it does not reconcile.
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardpartitionsnotopening
    - alert: RingshardShardsFencing
      expr: max by (ring) (increase(ringshard_shard_fences_total[30m])) > 3
      labels:
        severity: warning
      annotations:
        summary: Shards of ring {{ $labels.ring }} keep stopping because they cannot renew their Leases.
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardshardsfencing
    - alert: RingshardRingMissing
      # The sharder exports nothing of a ring that is gone, so no other alert fires.
      expr: max by (ring) (ringshard_shard_ring_missing) > 0
      for: 3m
      labels:
        severity: critical
      annotations:
        summary: Shards run for ring {{ $labels.ring }}, which does not exist, so they reconcile nothing.
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardringmissing
    - alert: RingshardNoLeader
      # Where all shards are embedded, no sharder is missed.
      expr: >-
        absent(leader_election_master_status{name="ringshard-sharder"} == 1)
        and on () (absent(ringshard_shard_planning) or count(ringshard_shard_partitions_held unless ringshard_shard_planning))
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: No sharder leads, or none is scraped. A shard that fails now is not replaced.
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardnoleader
    - alert: RingshardNoPlanner
      expr: max by (namespace, ring) (ringshard_shard_planning) == 0
      for: 10m
      labels:
        severity: critical
      annotations:
        summary: No shard of the embedded ring {{ $labels.ring }} works or writes its table. Their logs say what they wait for.
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardnoplanner
    - alert: RingshardCertificateExpiring
      expr: min(ringshard_webhook_certificate_expiration_timestamp_seconds > 0) - time() < 14 * 24 * 3600
      for: 1h
      labels:
        severity: warning
      annotations:
        summary: The webhook's certificate expires within 14 days and has not been replaced.
        runbook_url: https://github.com/ringshard/ringshard/blob/main/docs/troubleshooting.md#ringshardcertificateexpiring
