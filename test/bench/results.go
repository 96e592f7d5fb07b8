package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"k8s.io/client-go/discovery"
)

type results struct {
	Machine string    `json:"machine"`
	Series  []*series `json:"series"`
}

// series is the samples of one figure at one size.
type series struct {
	figure
	// Secrets is zero for a section that brings its own objects.
	Secrets int       `json:"secrets"`
	Samples []float64 `json:"samples"`
}

func (b *bench) describeMachine() {
	proc := must(procfs.NewDefaultFS())
	server := must(must(discovery.NewDiscoveryClientForConfig(b.cluster.Config)).ServerVersion())
	b.results.Machine = fmt.Sprintf("%d cores (%s), %d GiB, Kubernetes %s.%s, %s", runtime.NumCPU(),
		must(proc.CPUInfo())[0].ModelName, *must(proc.Meminfo()).MemTotalBytes>>30, server.Major, server.Minor, runtime.Version())
	b.progress("%s", b.results.Machine)
}

func (r *results) find(name string, secrets int) *series {
	for _, s := range r.Series {
		if s.Name == name && s.Secrets == secrets {
			return s
		}
	}
	return nil
}

func (b *bench) record(f figure, value float64) { b.recordAt(b.secrets, f, value) }

func (b *bench) recordAt(secrets int, f figure, value float64) {
	if math.IsNaN(value) || math.IsInf(value, 0) {
		check(fmt.Errorf("%s: there was nothing to measure", f.Name))
	}
	s := b.results.find(f.Name, secrets)
	if s == nil {
		s = &series{figure: f, Secrets: secrets}
		b.results.Series = append(b.results.Series, s)
	}
	s.Samples = append(s.Samples, value)
	b.progress("  %s: %s %s", f.Name, short(value), f.Unit)
}

// quantile is by nearest rank, and NaN of no samples.
func quantile(samples []float64, q float64) float64 {
	if len(samples) == 0 {
		return math.NaN()
	}
	return slices.Sorted(slices.Values(samples))[int(math.Ceil(q*float64(len(samples))))-1]
}

func median(samples []float64) float64 { return quantile(samples, 0.5) }

// short prints three significant digits, with no exponent.
func short(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func (s *series) missed() bool {
	judged := []float64{median(s.Samples)}
	if s.Always {
		judged = s.Samples
	}
	return s.AtMost != nil && slices.Max(judged) > *s.AtMost || s.AtLeast != nil && slices.Min(judged) < *s.AtLeast
}

func (s *series) cell() string {
	if s == nil {
		return ""
	}
	text := short(median(s.Samples))
	if least, most := short(slices.Min(s.Samples)), short(slices.Max(s.Samples)); least != most {
		text += " (" + least + " to " + most + ")"
	}
	if s.missed() {
		text += " **missed**"
	}
	return text
}

func (f figure) target() string {
	switch {
	case f.AtMost != nil:
		return "≤ " + short(*f.AtMost)
	case f.AtLeast != nil:
		return "≥ " + short(*f.AtLeast)
	default:
		return ""
	}
}

func (r *results) sizes() (sizes []int) {
	for _, s := range r.Series {
		if s.Secrets > 0 && !slices.Contains(sizes, s.Secrets) {
			sizes = append(sizes, s.Secrets)
		}
	}
	return sizes
}

// growth compares a time or a memory at the largest size with first, which is at the smallest.
func (r *results) growth(first *series) string {
	last := r.find(first.Name, slices.Max(r.sizes()))
	if last == nil || last == first || first.Difference || !slices.Contains([]string{"s", "ms", "MiB"}, first.Unit) {
		return ""
	}
	factor := median(last.Samples) / median(first.Samples)
	if factor > float64(last.Secrets)/float64(first.Secrets) {
		return short(factor) + " × **faster than the job**"
	}
	return short(factor) + " ×"
}

// table has a row for each figure, with the median and the range at each size.
func (r *results) table() string {
	var sized, unsized strings.Builder
	sized.WriteString("| Figure | Unit | Target |")
	for _, size := range r.sizes() {
		fmt.Fprintf(&sized, " %d Secrets |", size)
	}
	sized.WriteString(" Growth |\n|---|---|---|---|" + strings.Repeat("---|", len(r.sizes())) + "\n")
	unsized.WriteString("| Figure | Unit | Target | Result |\n|---|---|---|---|\n")
	done := map[string]bool{}
	for _, s := range r.Series {
		start := fmt.Sprintf("| %s | %s | %s |", s.Name, s.Unit, s.target())
		switch {
		case s.Secrets == 0:
			fmt.Fprintf(&unsized, "%s %s |\n", start, s.cell())
		case !done[s.Name]:
			done[s.Name] = true
			sized.WriteString(start)
			for _, size := range r.sizes() {
				fmt.Fprintf(&sized, " %s |", r.find(s.Name, size).cell())
			}
			fmt.Fprintf(&sized, " %s |\n", r.growth(s))
		}
	}
	return r.Machine + ". Medians, with the range of the repeats.\n\n" + sized.String() + "\n" + unsized.String()
}

func (r *results) write(dir string) error {
	data, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	files := r.plots()
	files["results.json"], files["results.md"] = string(data)+"\n", r.table()
	for name, content := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o644))
	}
	fmt.Printf("\n%s\nThe samples and the plots are in %s.\n", r.table(), dir)
	return err
}
