# promtool's unit tests for config/monitoring/alerts.yaml.
rule_files: [rules.yaml]
tests:
- name: a crash heals by itself; a ring without shards does not, whichever sharder leads
  interval: 1m
  input_series:
  - {series: 'ringshard_ring_partitions_unowned{ring="crash",pod="a"}', values: 0 341 341 0x10}
  - {series: 'ringshard_ring_partitions_unowned{ring="empty",pod="a"}', values: 0 512 512 stale}
  - {series: 'ringshard_ring_partitions_unowned{ring="empty",pod="b"}', values: _ _ _ 512x5 0x5}
  alert_rule_test:
  - {alertname: RingshardPartitionsUnowned, eval_time: 2m}
  - alertname: RingshardPartitionsUnowned
    eval_time: 4m
    exp_alerts:
    - exp_labels: {ring: empty, severity: critical}
      exp_annotations: {summary: "512 partitions of ring empty have no shard, so their objects are not reconciled."}
  - {alertname: RingshardPartitionsUnowned, eval_time: 10m}

- name: a ring is not served for good, and not just at each step of a long rollout; a ring without shards has another alert
  interval: 1m
  input_series:
  - {series: 'ringshard_ring_serving{ring="gap"}', values: 1 0x10}
  - {series: 'ringshard_ring_partitions_held{ring="gap"}', values: 1024x11}
  - {series: 'ringshard_ring_serving{ring="rollout"}', values: 1 0x3 1 0x3 1 0}
  - {series: 'ringshard_ring_partitions_held{ring="rollout"}', values: 1024x11}
  - {series: 'ringshard_ring_serving{ring="empty"}', values: 0x11}
  - {series: 'ringshard_ring_partitions_held{ring="empty"}', values: 0x11}
  alert_rule_test:
  - {alertname: RingshardNotServing, eval_time: 4m}
  - alertname: RingshardNotServing
    eval_time: 7m
    exp_alerts:
    - exp_labels: {ring: gap, severity: critical}
      exp_annotations: {summary: "Some objects of ring gap are not reconciled, or too late. Its Serving condition gives the shard, the cause and the fix."}

- name: a ring stays unready; labelling after an edit is not that
  interval: 1m
  input_series:
  - {series: 'ringshard_ring_ready{ring="typo"}', values: 1 0x40}
  - {series: 'ringshard_ring_ready{ring="edited"}', values: 1 0x20 1x20}
  alert_rule_test:
  - {alertname: RingshardNotReady, eval_time: 20m}
  - alertname: RingshardNotReady
    eval_time: 35m
    exp_alerts:
    - exp_labels: {ring: typo, severity: warning}
      exp_annotations: {summary: Some objects of ring typo may be seen by no shard. Its Ready condition gives the cause and the fix.}

- name: many short hand-overs are not one that is stuck
  interval: 1m
  input_series:
  - {series: 'ringshard_ring_oldest_handover_seconds{ring="busy"}', values: 20x10}
  - {series: 'ringshard_ring_oldest_handover_seconds{ring="stuck"}', values: 0+60x10}
  alert_rule_test:
  - {alertname: RingshardHandoverStuck, eval_time: 4m}
  - alertname: RingshardHandoverStuck
    eval_time: 7m
    exp_alerts:
    - exp_labels: {ring: stuck, severity: critical}
      exp_annotations: {summary: A hand-over in ring stuck does not finish.}

- name: the webhook fails or cannot be reached; one burst of misses is not that
  interval: 1m
  input_series:
  - {series: 'ringshard_webhook_requests_total{ring="fine",result="patched"}', values: 0+50x20}
  - {series: 'ringshard_labeller_webhook_misses_total{ring="fine"}', values: 0 0 0 40x17}
  - {series: 'ringshard_webhook_requests_total{ring="errors",result="error"}', values: 0+1x20}
  - {series: 'ringshard_labeller_webhook_misses_total{ring="unreachable"}', values: 0+1x20}
  alert_rule_test:
  - {alertname: RingshardWebhookFailing, eval_time: 5m}
  - alertname: RingshardWebhookFailing
    eval_time: 15m
    exp_alerts:
    - exp_labels: {ring: errors, severity: warning}
      exp_annotations: {summary: New objects of ring errors are not labelled at admission.}
    - exp_labels: {ring: unreachable, severity: warning}
      exp_annotations: {summary: New objects of ring unreachable are not labelled at admission.}

- name: labelling keeps failing
  interval: 1m
  input_series:
  - {series: 'ringshard_labeller_errors_total{ring="once"}', values: 0 3x20}
  - {series: 'ringshard_labeller_errors_total{ring="denied"}', values: 0+1x20}
  alert_rule_test:
  - {alertname: RingshardLabellingFailing, eval_time: 5m}
  - alertname: RingshardLabellingFailing
    eval_time: 20m
    exp_alerts:
    - exp_labels: {ring: denied, severity: warning}
      exp_annotations: {summary: "The sharder cannot label some objects of ring denied, so no shard sees them."}

- name: one outage fences every shard once; a sick shard is fenced again and again
  interval: 1m
  input_series:
  - {series: 'ringshard_shard_fences_total{ring="outage",pod="a"}', values: 0x10 1x20}
  - {series: 'ringshard_shard_fences_total{ring="outage",pod="b"}', values: 0x10 1x20}
  - {series: 'ringshard_shard_fences_total{ring="outage",pod="c"}', values: 0x10 1x20}
  - {series: 'ringshard_shard_fences_total{ring="outage",pod="d"}', values: 0x10 1x20}
  - {series: 'ringshard_shard_fences_total{ring="sick",pod="e"}', values: 0x10 1+1x4 5x15}
  alert_rule_test:
  - alertname: RingshardShardsFencing
    eval_time: 30m
    exp_alerts:
    - exp_labels: {ring: sick, severity: warning}
      exp_annotations: {summary: Shards of ring sick keep stopping because they cannot renew their Leases.}

- name: one shard cannot load what it was granted, and another takes a minute to
  interval: 1m
  input_series:
  - {series: 'ringshard_shard_partitions_held{ring="sick",pod="a"}', values: 512x10}
  - {series: 'ringshard_shard_partitions_open{ring="sick",pod="a"}', values: 341x10}
  - {series: 'ringshard_shard_partitions_held{ring="well",pod="b"}', values: 512x10}
  - {series: 'ringshard_shard_partitions_open{ring="well",pod="b"}', values: 341 512x9}
  # These two load in turns, as in a long rollout.
  - {series: 'ringshard_shard_partitions_held{ring="well",pod="c"}', values: 256x10}
  - {series: 'ringshard_shard_partitions_open{ring="well",pod="c"}', values: 192x3 256x6}
  - {series: 'ringshard_shard_partitions_held{ring="well",pod="d"}', values: 256x10}
  - {series: 'ringshard_shard_partitions_open{ring="well",pod="d"}', values: 256x2 192x3 256x3}
  alert_rule_test:
  - {alertname: RingshardPartitionsNotOpening, eval_time: 4m}
  - alertname: RingshardPartitionsNotOpening
    eval_time: 6m
    exp_alerts:
    - exp_labels: {ring: sick, pod: a, severity: critical}
      exp_annotations: {summary: A shard of ring sick holds partitions that it does not reconcile.}

- name: a ring is deleted under its shards; one that is made again, or whose shards go too, is not that
  interval: 1m
  input_series:
  - {series: 'ringshard_shard_ring_missing{ring="deleted",pod="a"}', values: 0 1x10}
  - {series: 'ringshard_shard_ring_missing{ring="remade",pod="b"}', values: 0 1 1 0x10}
  - {series: 'ringshard_shard_ring_missing{ring="uninstalled",pod="c"}', values: 0 1 stale}
  alert_rule_test:
  - {alertname: RingshardRingMissing, eval_time: 2m}
  - alertname: RingshardRingMissing
    eval_time: 5m
    exp_alerts:
    - exp_labels: {ring: deleted, severity: critical}
      exp_annotations: {summary: "Shards run for ring deleted, which does not exist, so they reconcile nothing."}

- name: a leader goes and nobody follows
  interval: 1m
  input_series:
  - {series: 'leader_election_master_status{name="ringshard-sharder",pod="a"}', values: 1x10 stale}
  - {series: 'leader_election_master_status{name="ringshard-sharder",pod="b"}', values: 0x20}
  - {series: 'leader_election_master_status{name="another-operator"}', values: 1x20}
  alert_rule_test:
  - {alertname: RingshardNoLeader, eval_time: 14m}
  - alertname: RingshardNoLeader
    eval_time: 17m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "No sharder leads, or none is scraped. A shard that fails now is not replaced."}

- name: two tenants embed a ring of one name, and one of them has no planner
  interval: 1m
  input_series:
  - {series: 'ringshard_shard_planning{namespace="well",ring="r",pod="a"}', values: 1x30}
  - {series: 'ringshard_shard_planning{namespace="well",ring="r",pod="b"}', values: 0x30}
  - {series: 'ringshard_shard_planning{namespace="sick",ring="r",pod="a"}', values: 0x30}
  - {series: 'ringshard_shard_partitions_held{namespace="well",ring="r",pod="a"}', values: 0x30}
  - {series: 'ringshard_shard_partitions_held{ring="installed",pod="c"}', values: _x15 0x15}
  alert_rule_test:
  - alertname: RingshardNoPlanner
    eval_time: 11m
    exp_alerts:
    - exp_labels: {namespace: sick, ring: r, severity: critical}
      exp_annotations: {summary: No shard of the embedded ring r works or writes its table. Their logs say what they wait for.}
  - {alertname: RingshardNoLeader, eval_time: 14m}
  - alertname: RingshardNoLeader
    eval_time: 25m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations: {summary: "No sharder leads, or none is scraped. A shard that fails now is not replaced."}

- name: a certificate has 14 days and an hour left; a starting replica has none yet
  interval: 1m
  input_series:
  - {series: 'ringshard_webhook_certificate_expiration_timestamp_seconds{pod="a"}', values: 1213200x130}
  - {series: 'ringshard_webhook_certificate_expiration_timestamp_seconds{pod="b"}', values: 0x130}
  alert_rule_test:
  - {alertname: RingshardCertificateExpiring, eval_time: 100m}
  - alertname: RingshardCertificateExpiring
    eval_time: 125m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations: {summary: The webhook's certificate expires within 14 days and has not been replaced.}

- name: two shards are wanted for 70 % of their workers, and a backlog counts up to twice
  interval: 1m
  input_series:
  - {series: 'ringshard_ring_available_shards{ring="r"}', values: 2 2}
  - {series: 'ringshard_ring_workers{ring="r"}', values: 10 10}
  - {series: 'ringshard_ring_busy_workers{ring="r"}', values: 7 10}
  - {series: 'ringshard_ring_waiting_requests{ring="r"}', values: 0 5000}
  promql_expr_test:
  - {expr: 'ring:ringshard_wanted_shards', eval_time: 0m, exp_samples: [{labels: 'ring:ringshard_wanted_shards{ring="r"}', value: 2}]}
  - {expr: 'ceil(ring:ringshard_wanted_shards)', eval_time: 1m, exp_samples: [{labels: '{ring="r"}', value: 6}]}
