apiVersion: v1
data:
  ringshard.json: |
    {
      "uid": "ringshard",
      "title": "Ringshard",
      "tags": [
        "ringshard"
      ],
      "schemaVersion": 39,
      "refresh": "30s",
      "time": {"from": "now-3h", "to": "now"},
      "templating": {
        "list": [
          {"name": "datasource", "label": "Data source", "type": "datasource", "query": "prometheus"},
          {
            "name": "ring",
            "label": "Ring",
            "type": "query",
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "query": "label_values(ringshard_ring_shards, ring)",
            "refresh": 2,
            "sort": 1
          }
        ]
      },
      "panels": [
        {
          "id": 1,
          "type": "stat",
          "title": "Available shards",
          "description": "Shards that can be given partitions.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 0, "y": 0, "w": 6, "h": 4},
          "fieldConfig": {
            "defaults": {
              "unit": "none",
              "min": 0,
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {"color": "green", "value": null}
                ]
              }
            }
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max(ringshard_ring_available_shards{ring=\"$ring\"})",
              "legendFormat": "Available shards"
            }
          ]
        },
        {
          "id": 2,
          "type": "stat",
          "title": "Unowned partitions",
          "description": "Their objects are not being reconciled.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 6, "y": 0, "w": 6, "h": 4},
          "fieldConfig": {
            "defaults": {
              "unit": "none",
              "min": 0,
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {"color": "green", "value": null},
                  {"color": "red", "value": 1}
                ]
              }
            }
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max(ringshard_ring_partitions_unowned{ring=\"$ring\"})",
              "legendFormat": "Unowned partitions"
            }
          ]
        },
        {
          "id": 3,
          "type": "stat",
          "title": "Moving partitions",
          "description": "Being released or loaded.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 12, "y": 0, "w": 6, "h": 4},
          "fieldConfig": {
            "defaults": {
              "unit": "none",
              "min": 0,
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {"color": "green", "value": null}
                ]
              }
            }
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max(ringshard_ring_partitions_moving{ring=\"$ring\"})",
              "legendFormat": "Moving partitions"
            }
          ]
        },
        {
          "id": 4,
          "type": "stat",
          "title": "Oldest hand-over",
          "description": "Age of the oldest hand-over in progress.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 18, "y": 0, "w": 6, "h": 4},
          "fieldConfig": {
            "defaults": {
              "unit": "s",
              "min": 0,
              "thresholds": {
                "mode": "absolute",
                "steps": [
                  {"color": "green", "value": null},
                  {"color": "red", "value": 120}
                ]
              }
            }
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max(ringshard_ring_oldest_handover_seconds{ring=\"$ring\"})",
              "legendFormat": "Oldest hand-over"
            }
          ]
        },
        {
          "id": 5,
          "type": "timeseries",
          "title": "Partitions",
          "description": "As the leading sharder sees them.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 0, "y": 4, "w": 8, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "none", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max(ringshard_ring_partitions_held{ring=\"$ring\"})",
              "legendFormat": "held"
            },
            {
              "refId": "B",
              "expr": "max(ringshard_ring_partitions_moving{ring=\"$ring\"})",
              "legendFormat": "moving"
            },
            {
              "refId": "C",
              "expr": "max(ringshard_ring_partitions_unowned{ring=\"$ring\"})",
              "legendFormat": "unowned"
            }
          ]
        },
        {
          "id": 6,
          "type": "timeseries",
          "title": "Open partitions by shard",
          "description": "Loaded and being reconciled.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 8, "y": 4, "w": 8, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "none", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (pod) (ringshard_shard_partitions_open{ring=\"$ring\"})",
              "legendFormat": "{{pod}}"
            }
          ]
        },
        {
          "id": 7,
          "type": "timeseries",
          "title": "Cached objects by shard",
          "description": "Objects of the ring's resources.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 16, "y": 4, "w": 8, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "short", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (pod, kind) (ringshard_shard_cached_objects{ring=\"$ring\"})",
              "legendFormat": "{{pod}} {{kind}}"
            }
          ]
        },
        {
          "id": 8,
          "type": "timeseries",
          "title": "Hand-over time",
          "description": "From revocation or grant until the new shard holds the partitions.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 0, "y": 28, "w": 8, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "s", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "histogram_quantile(0.5, sum by (le) (rate(ringshard_ring_handover_duration_seconds_bucket{ring=\"$ring\"}[$__rate_interval])))",
              "legendFormat": "p50"
            },
            {
              "refId": "B",
              "expr": "histogram_quantile(0.99, sum by (le) (rate(ringshard_ring_handover_duration_seconds_bucket{ring=\"$ring\"}[$__rate_interval])))",
              "legendFormat": "p99"
            }
          ]
        },
        {
          "id": 9,
          "type": "timeseries",
          "title": "Reconciles by shard",
          "description": "All controllers in the ring's pods.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 8, "y": 28, "w": 8, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "ops", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (namespace, pod) (rate(controller_runtime_reconcile_total[$__rate_interval])) and on (namespace, pod) ringshard_shard_partitions_open{ring=\"$ring\"}",
              "legendFormat": "{{pod}}"
            }
          ]
        },
        {
          "id": 10,
          "type": "timeseries",
          "title": "Memory by shard",
          "description": "Resident memory.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 16, "y": 28, "w": 8, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "bytes", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "process_resident_memory_bytes and on (namespace, pod) ringshard_shard_partitions_open{ring=\"$ring\"}",
              "legendFormat": "{{pod}}"
            }
          ]
        },
        {
          "id": 11,
          "type": "timeseries",
          "title": "Dropped requests",
          "description": "Requests for other shards' objects. A steady rate is normal with Watches.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 0, "y": 36, "w": 8, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "ops", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (controller) (rate(ringshard_shard_dropped_requests_total{ring=\"$ring\"}[$__rate_interval]))",
              "legendFormat": "{{controller}}"
            }
          ]
        },
        {
          "id": 12,
          "type": "timeseries",
          "title": "Fences",
          "description": "A shard stopped all work because it could not renew its Lease.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 8, "y": 36, "w": 8, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "none", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (pod) (increase(ringshard_shard_fences_total{ring=\"$ring\"}[$__rate_interval]))",
              "legendFormat": "{{pod}}"
            }
          ]
        },
        {
          "id": 13,
          "type": "timeseries",
          "title": "Admissions",
          "description": "Every request is allowed, whatever the result.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 16, "y": 36, "w": 8, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "reqps", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (result) (rate(ringshard_webhook_requests_total{ring=\"$ring\"}[$__rate_interval]))",
              "legendFormat": "{{result}}"
            }
          ]
        },
        {
          "id": 14,
          "type": "timeseries",
          "title": "Webhook latency",
          "description": "Time in the handler, over all rings.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 0, "y": 44, "w": 8, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "s", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "histogram_quantile(0.5, sum by (le) (rate(ringshard_webhook_duration_seconds_bucket[$__rate_interval])))",
              "legendFormat": "p50"
            },
            {
              "refId": "B",
              "expr": "histogram_quantile(0.99, sum by (le) (rate(ringshard_webhook_duration_seconds_bucket[$__rate_interval])))",
              "legendFormat": "p99"
            }
          ]
        },
        {
          "id": 15,
          "type": "timeseries",
          "title": "Labeller patches",
          "description": "Labels that the webhook did not set.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 8, "y": 44, "w": 8, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "ops", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (source, action) (rate(ringshard_labeller_patches_total{ring=\"$ring\"}[$__rate_interval]))",
              "legendFormat": "{{source}} {{action}}"
            }
          ]
        },
        {
          "id": 16,
          "type": "timeseries",
          "title": "Labelling faults",
          "description": "Objects that the webhook missed, and patches that failed.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 16, "y": 44, "w": 8, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "ops", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "sum(rate(ringshard_labeller_webhook_misses_total{ring=\"$ring\"}[$__rate_interval]))",
              "legendFormat": "webhook misses"
            },
            {
              "refId": "B",
              "expr": "sum(rate(ringshard_labeller_errors_total{ring=\"$ring\"}[$__rate_interval]))",
              "legendFormat": "errors"
            }
          ]
        },
        {
          "id": 17,
          "type": "timeseries",
          "title": "Age of the queues",
          "description": "How long the oldest request has waited. Serving turns false at the ring's maxWait.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 0, "y": 12, "w": 12, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "s", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max by (pod, controller) (ringshard_shard_oldest_request_seconds{ring=\"$ring\"})",
              "legendFormat": "{{pod}} {{controller}}"
            }
          ]
        },
        {
          "id": 18,
          "type": "timeseries",
          "title": "Load by shard",
          "description": "Busy workers, counted up to twice while requests wait.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 0, "y": 20, "w": 12, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "short", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max by (shard) (ringshard_ring_shard_load{ring=\"$ring\"})",
              "legendFormat": "{{shard}}"
            }
          ]
        },
        {
          "id": 19,
          "type": "timeseries",
          "title": "Weight by shard",
          "description": "A shard gets partitions and load in proportion to its weight.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 12, "y": 20, "w": 12, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "short", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max by (shard) (ringshard_ring_shard_weight{ring=\"$ring\"})",
              "legendFormat": "{{shard}}"
            }
          ]
        },
        {
          "id": 20,
          "type": "timeseries",
          "title": "Workers and backlog",
          "description": "All shards together. Replays do not count.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "gridPos": {"x": 12, "y": 12, "w": 12, "h": 8},
          "fieldConfig": {
            "defaults": {"unit": "short", "min": 0}
          },
          "targets": [
            {
              "refId": "A",
              "expr": "max(ringshard_ring_workers{ring=\"$ring\"})",
              "legendFormat": "workers"
            },
            {
              "refId": "B",
              "expr": "max(ringshard_ring_busy_workers{ring=\"$ring\"})",
              "legendFormat": "busy"
            },
            {
              "refId": "C",
              "expr": "max(ringshard_ring_waiting_requests{ring=\"$ring\"})",
              "legendFormat": "waiting requests"
            }
          ]
        }
      ]
    }
kind: ConfigMap
metadata:
  labels:
    grafana_dashboard: "1"
  name: ringshard-dashboard
  namespace: ringshard-system
