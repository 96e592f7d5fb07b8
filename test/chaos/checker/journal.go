// Package checker judges a sharded controller by a journal of what its reconcilers read and wrote. It
// knows nothing of how the sharding is done.
//
// Each process appends to its own file in one directory, through a [Journal]. So does the test, for
// what it did as a user and for the processes that it froze or killed. [Load] reads them all, [Check]
// judges the history, and [CheckFinal] the objects that are left.
package checker

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Op is what a Record tells of.
type Op string

// The operations.
const (
	// OpBegin and OpEnd bracket a reconcile of Object.
	OpBegin Op = "begin"
	OpEnd   Op = "end"
	// OpRead is a read of Object that found Version, or nothing if that is zero.
	OpRead Op = "read"
	// OpWrite is a write that the API server accepted. Version is zero for a deletion.
	OpWrite Op = "write"
	// OpDeleting comes before any attempt to delete Object.
	OpDeleting Op = "deleting"
	// OpPause comes before a SIGSTOP, OpResume after the SIGCONT, and OpKill before a SIGKILL.
	OpPause  Op = "pause"
	OpResume Op = "resume"
	OpKill   Op = "kill"
	// OpStop is a process's word that it has got SIGTERM.
	OpStop Op = "stop"
	// OpCancelled says that the context of a reconcile has ended before SIGTERM, and OpRetry that one has failed.
	OpCancelled Op = "cancelled"
	OpRetry     Op = "retry"
	// OpGreen and OpRed are looks at what the system says of itself. The Object of the second is its complaint.
	OpGreen Op = "green"
	OpRed   Op = "red"
)

// User is the process name for writes that no reconciler made.
const User = "user"

// Record is one line of a journal, in JSON.
type Record struct {
	// At is the time on the clock of Now.
	At time.Duration `json:"at"`
	Op Op            `json:"op"`
	// Process is unique to one run of a program: a shard that is restarted has a new one.
	Process string `json:"process"`
	// Reconcile numbers the reconciles of a process from 1. It is zero outside of one.
	Reconcile uint64 `json:"reconcile,omitempty"`
	// Object tells objects apart, also those of different kinds: "Secret/default/a", for example.
	Object  string `json:"object,omitempty"`
	Version uint64 `json:"version,omitempty"`
	// Sent is when a write was handed to the client.
	Sent time.Duration `json:"sent,omitempty"`
}

// Journal appends records to a file. It is safe for concurrent use. It panics if it cannot write,
// since a journal with a gap proves nothing.
type Journal struct {
	file       *os.File
	process    string
	reconciles atomic.Uint64
}

// Open starts the journal of a process in dir.
func Open(dir, process string) (*Journal, error) {
	file, err := os.OpenFile(filepath.Join(dir, process+".journal"), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	return &Journal{file: file, process: process}, nil
}

// Close closes the file.
func (j *Journal) Close() error { return j.file.Close() }

// Append stamps r with the time and writes it, unbuffered so that it survives SIGKILL. An empty
// Process stands for the journal's own.
func (j *Journal) Append(r Record) {
	if r.At = Now(); r.Process == "" {
		r.Process = j.process
	}
	if err := json.NewEncoder(j.file).Encode(r); err != nil {
		panic(err)
	}
}

// Actor journals reads and writes: those of one reconcile, or of a process outside of any.
type Actor struct {
	journal   *Journal
	reconcile uint64
}

// Outside returns the Actor for writes that belong to no reconcile.
func (j *Journal) Outside() Actor { return Actor{journal: j} }

// Begin records the start of a reconcile. Call it first in Reconcile, and defer end.
func (j *Journal) Begin(object string) (_ Actor, end func()) {
	id := j.reconciles.Add(1)
	j.Append(Record{Op: OpBegin, Reconcile: id, Object: object})
	return Actor{journal: j, reconcile: id}, func() { j.Append(Record{Op: OpEnd, Reconcile: id, Object: object}) }
}

// Read calls get, which fills in obj, records what it found, and returns its error.
func (a Actor) Read(object string, obj metav1.Object, get func() error) error {
	err := get()
	if err == nil {
		a.journal.Append(Record{Op: OpRead, Reconcile: a.reconcile, Object: object, Version: VersionOf(obj)})
	} else if apierrors.IsNotFound(err) {
		a.journal.Append(Record{Op: OpRead, Reconcile: a.reconcile, Object: object})
	}
	return err
}

// Write calls write, which leaves the server's answer in obj, records a success, and returns its error.
func (a Actor) Write(object string, obj metav1.Object, write func() error) error {
	sent := Now()
	err := write()
	if err == nil {
		a.journal.Append(Record{Op: OpWrite, Reconcile: a.reconcile, Object: object, Version: VersionOf(obj), Sent: sent})
	}
	return err
}

// Delete is Write for a deletion.
func (a Actor) Delete(object string, remove func() error) error {
	a.journal.Append(Record{Op: OpDeleting, Reconcile: a.reconcile, Object: object})
	return a.Write(object, &metav1.ObjectMeta{ResourceVersion: "0"}, remove)
}

// VersionOf returns the resourceVersion of an object that came from the API server.
func VersionOf(obj metav1.Object) uint64 {
	version, err := strconv.ParseUint(obj.GetResourceVersion(), 10, 64)
	if err != nil {
		panic(fmt.Errorf("the resourceVersion of %s: %w", obj.GetName(), err))
	}
	return version
}

// Load reads all journals in dir.
func Load(dir string) ([]Record, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var all []Record
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".journal" {
			continue
		}
		data, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return nil, err
		}
		records, err := parse(data)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Name(), err)
		}
		all = append(all, records...)
	}
	return all, nil
}

// parse ignores a last line without a newline, which a kill can leave.
func parse(data []byte) ([]Record, error) {
	var records []Record
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var r Record
		if err := json.Unmarshal(line, &r); err != nil {
			return nil, fmt.Errorf("line %d: %w", len(records)+1, err)
		}
		records = append(records, r)
	}
	return records, nil
}
