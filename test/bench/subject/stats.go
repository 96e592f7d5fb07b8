// Package subject is the controller that the benchmark measures, and what it says about itself.
package subject

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/ringshard/ringshard/internal/ring/partition"
)

// SentAt is the annotation in which the benchmark writes when it sent a change, in Unix nanoseconds.
const SentAt = "bench.ringshard.dev/sent-at"

// Stats is what happened in a subject since it was last asked.
type Stats struct {
	Reconciles int
	// FirstReconcile is zero if there was none.
	FirstReconcile time.Time
	Openings       []Opening
	Changes        []Change
	// Created has the time at which each ConfigMap was created.
	Created []time.Time
	// LiveHeap is set if it was asked for, since it takes a garbage collection.
	LiveHeap uint64
}

// Opening is the start of work in some partitions.
type Opening struct {
	Partitions partition.Set
	At         time.Time
}

// Change is a reconcile of a Secret that was changed after the subject was last asked.
type Change struct {
	Secret     string
	Sent, Seen time.Time
}

type recorder struct {
	mu    sync.Mutex
	stats Stats
	since time.Time
}

func (r *recorder) reconciled(secret string, sent time.Time) {
	now := time.Now()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stats.Reconciles++; r.stats.Reconciles == 1 {
		r.stats.FirstReconcile = now
	}
	if sent.After(r.since) {
		r.stats.Changes = append(r.stats.Changes, Change{Secret: secret, Sent: sent, Seen: now})
	}
}

func (r *recorder) isNews(sent time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return sent.After(r.since)
}

func (r *recorder) created() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stats.Created = append(r.stats.Created, time.Now())
}

var opened = regexp.MustCompile(`"Opened partitions".*"partitions"="([^"]*)"`)

// logger prints through out, and takes the time at which the library says that it opened partitions.
func (r *recorder) logger(out func(string)) logr.Logger {
	return funcr.New(func(prefix, args string) {
		if match := opened.FindStringSubmatch(args); match != nil {
			partitions, err := partition.Parse(match[1])
			utilruntime.Must(err)
			r.mu.Lock()
			r.stats.Openings = append(r.stats.Openings, Opening{Partitions: partitions, At: time.Now()})
			r.mu.Unlock()
		}
		out(prefix + " " + args)
	}, funcr.Options{LogTimestamp: true})
}

func (r *recorder) take() Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := r.stats
	r.stats, r.since = Stats{}, time.Now()
	return stats
}

const lastWordsPrefix = "\nfinal stats: "

func (r *recorder) printLastWords() error {
	text, err := json.Marshal(r.take())
	// In one write, since the manager may still be logging to the same file.
	fmt.Printf("%s%s\n", lastWordsPrefix, text)
	return err
}

// LastWords reads the Stats that a subject prints as it exits.
func LastWords(output string) (stats Stats, err error) {
	_, text, _ := strings.Cut(output, lastWordsPrefix)
	err = json.NewDecoder(strings.NewReader(text)).Decode(&stats)
	return stats, err
}

func (r *recorder) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	stats := r.take()
	if req.URL.Query().Has("heap") {
		// Twice, to empty the pools.
		runtime.GC()
		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		stats.LiveHeap = memory.HeapAlloc
	}
	_ = json.NewEncoder(w).Encode(stats)
}
