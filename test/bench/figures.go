package main

// figure is something that is measured. A target is met if the median is, or for Always every sample.
type figure struct {
	Name    string   `json:"name"`
	Unit    string   `json:"unit,omitempty"`
	AtMost  *float64 `json:"atMost,omitempty"`
	AtLeast *float64 `json:"atLeast,omitempty"`
	Always  bool     `json:"always,omitempty"`
	// Difference says that it can be zero or less, so that a ratio of two means nothing.
	Difference bool `json:"difference,omitempty"`
}

var (
	userWrites         = figure{Name: "User objects written by a scale-out, scale-in, rollout or crash", AtMost: new(0.0), Always: true}
	listedPerMoved     = figure{Name: "Objects listed in a scale-out, per object moved", AtMost: new(1.0), Always: true}
	reconciledPerMoved = figure{Name: "Reconciles in a scale-out, per Secret moved", AtMost: new(1.0), Always: true}
	scaleOutFloor      = figure{Name: "Floor: a bare client lists what moves", Unit: "s"}
	plainFloor         = figure{Name: "The same without compression", Unit: "s"}
	scaleOutTime       = figure{Name: "Scale-out: table's change to last partition open", Unit: "s"}
	scaleOutExcess     = figure{Name: "Scale-out, less twice the floor", Unit: "s", AtMost: new(0.25), Difference: true}
	scaleInTime        = figure{Name: "Scale-in: SIGTERM to last partition open", Unit: "s"}
	unownedTime        = figure{Name: "Longest time of a partition without an owner in either", Unit: "s"}
	unownedExcess      = figure{Name: "That, less the floor", Unit: "s", AtMost: new(0.25), Difference: true}
	rolloutReconciles  = figure{Name: "Reconciles in a rolling update, per Secret", AtMost: new(1.25)}
	scaleOutWait       = figure{Name: "Longest wait of a user's change in a scale-out", Unit: "s", AtMost: new(1.0)}
	rolloutWait        = figure{Name: "Longest wait of a user's change in a paced rolling update", Unit: "s", AtMost: new(1.0)}
	hastyRolloutWait   = figure{Name: "The same when only readiness paces it", Unit: "s", AtMost: new(1.0)}
	crashExcess        = figure{Name: "Crash to first reconcile, less the lease duration", Unit: "s", AtMost: new(1.0), Always: true, Difference: true}
	steadyLatency      = figure{Name: "Change to reconcile at rest, p99", Unit: "ms"}
	rebalanceLatency   = figure{Name: "Change to reconcile of objects that stay in a scale-out, p99", Unit: "ms"}
	floorLatency       = figure{Name: "Change to reconcile with no move, while a bare client lists, p99", Unit: "ms"}
	latencyRatio       = figure{Name: "Latency of objects that stay, against while a bare client lists", Unit: "×", AtMost: new(1.2)}

	hotBefore  = figure{Name: "six hot Secrets on one of three shards, busiest against mean work", Unit: "×"}
	hotAfter   = figure{Name: "the same after 60 s", Unit: "×", AtMost: new(1.2), Always: true}
	hotTime    = figure{Name: "time until it stays within that", Unit: "s", AtMost: new(60.0)}
	hotMoves   = figure{Name: "partitions moved for it"}
	hotObjects = figure{Name: "largest share of the objects then, against the mean", Unit: "×", AtMost: new(1.5), Always: true}

	unshardedRate = figure{Name: "Throughput unsharded, 5 workers that wait 50 ms", Unit: "/s"}
	speedUp       = figure{Name: "Throughput of 8 shards, against unsharded", Unit: "×", AtLeast: new(7.2)}
	unshardedHeap = figure{Name: "Live heap unsharded", Unit: "MiB"}
	largestHeap   = figure{Name: "Live heap of the largest of 4 shards", Unit: "MiB"}
	heapShare     = figure{Name: "That, above an empty shard, against a quarter of unsharded", Unit: "×", AtMost: new(1.15)}
	unshardedCPU  = figure{Name: "CPU per reconcile unsharded", Unit: "µs"}
	cpuOverhead   = figure{Name: "CPU per reconcile of one shard, against unsharded", Unit: "×", AtMost: new(1.05)}

	hidingShare = figure{Name: "Hiding the label, of a shard's CPU under churn", Unit: "%", AtMost: new(2.0)}
	hidingError = figure{Name: "Its standard error", Unit: "%"}

	wholeListed      = figure{Name: "Whole: objects listed in a scale-out or scale-in", AtMost: new(0.0), Always: true}
	wholeStartWait   = figure{Name: "Whole: longest wait of a user's change while a new shard fills its cache", Unit: "s"}
	wholeOutWait     = figure{Name: "Whole: longest wait of a user's change in a scale-out", Unit: "s", AtMost: new(0.25)}
	wholeInWait      = figure{Name: "Whole: longest wait of a user's change in a scale-in", Unit: "s", AtMost: new(0.25)}
	wholeRolloutWait = figure{Name: "Whole: longest wait of a user's change in a paced rolling update", Unit: "s", AtMost: new(0.25)}
	wholeReconciles  = figure{Name: "Whole: reconciles in a rolling update, per Secret", AtMost: new(1.25)}
	wholeCPU         = figure{Name: "Whole: CPU per reconcile of one shard, against unsharded", Unit: "×", AtMost: new(1.1)}
	wholeCrashTime   = figure{Name: "Whole: a crash's eviction to last partition open", Unit: "s"}
	plainCreateTime  = figure{Name: "Creating and reconciling the Secrets, unsharded", Unit: "s"}
	plainCreateRSS   = figure{Name: "Peak RSS in that", Unit: "MiB"}
	shareCreateRatio = figure{Name: "Time of the same with 3 Share shards, against unsharded", Unit: "×", AtMost: new(1.5)}
	shareCreateRSS   = figure{Name: "Peak RSS of the largest of them, against unsharded", Unit: "×", AtMost: new(0.55)}
	wholeCreateRatio = figure{Name: "Time of the same with 3 Whole shards, against unsharded", Unit: "×", AtMost: new(1.15)}

	auditTime       = figure{Name: "Sharder's start to Ready, all labels being right", Unit: "s"}
	busyAuditTime   = figure{Name: "The same while 50 Secrets a second change", Unit: "s"}
	sharderRSS      = figure{Name: "Sharder's peak RSS", Unit: "MiB", AtMost: new(64.0)}
	largeObjectsRSS = figure{Name: "Sharder's peak RSS after a restart, 6 rings over 500 Secrets with 240 KiB of annotations", Unit: "MiB", AtMost: new(256.0), Always: true}
	sharderCPUShare = figure{Name: "Sharder's CPU under churn, against the shards'", Unit: "×", AtMost: new(0.1)}
	webhookP99      = figure{Name: "Webhook handler, p99 (bucket's upper bound)", Unit: "ms", AtMost: new(1.0)}
	webhookCalls    = figure{Name: "Webhook calls in 2,000 ordinary updates", AtMost: new(0.0), Always: true}
	bareRate        = figure{Name: "Patches of a bare client, 16 at once", Unit: "/s"}
	labellingRate   = figure{Name: "Patches of a first labelling", Unit: "/s"}
	labellingRSS    = figure{Name: "Sharder's peak RSS in a first labelling", Unit: "MiB", AtMost: new(64.0)}
	labellingRatio  = figure{Name: "Rate of first labelling, against a bare client", Unit: "×", AtLeast: new(0.8)}

	bareWriteCPU = figure{Name: "API server's CPU per write, no ring and no watcher", Unit: "ms"}
	ringWriteCPU = figure{Name: "API server's CPU per write, with a ring's webhook and labeller", Unit: "ms"}

	ringsReady     = figure{Name: "100 rings: creation to all Ready", Unit: "s"}
	ringsCPU       = figure{Name: "100 rings: sharder's CPU at rest", Unit: "% of a core"}
	ringsRSS       = figure{Name: "100 rings: sharder's peak RSS", Unit: "MiB"}
	shardsBalanced = figure{Name: "100 shards: start to balanced", Unit: "s"}
	shardsCPU      = figure{Name: "100 shards: sharder's CPU at rest", Unit: "% of a core"}
)
