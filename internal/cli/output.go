package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"

	"github.com/ringshard/ringshard/internal/cli/terminal"
)

// format is the value of --output. It is empty for text.
type format string

const (
	formatJSON format = "json"
	formatYAML format = "yaml"
)

func (f *format) bind(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", "Output format: json or yaml. The default is text for people, which may change.")
	utilruntime.Must(cmd.RegisterFlagCompletionFunc("output",
		cobra.FixedCompletions([]string{string(formatJSON), string(formatYAML)}, cobra.ShellCompDirectiveNoFileComp)))
}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(text string) error {
	switch *f = format(clean(text)); *f {
	case "", formatJSON, formatYAML:
		return nil
	default:
		return errors.New("use json or yaml")
	}
}

// document is the result of a command. Its JSON form is public: see docs/reference.md.
type document interface {
	render(*terminal.Page)
}

func documentOf(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: "cli.ringshard.dev/v1alpha1", Kind: kind}
}

func (f *format) encode(doc document) ([]byte, error) {
	if *f == "" {
		var page terminal.Page
		doc.render(&page)
		return page.Bytes(), nil
	}
	text, err := json.MarshalIndent(doc, "", "  ")
	if err != nil {
		return nil, err
	}
	// The YAML parser needs this too: it refuses the control characters that JSON allows.
	text = append(terminal.EscapeJSON(text), '\n')
	if *f == formatYAML {
		// The YAML writer leaves some characters unescaped, such as those that reverse text. JSON is YAML too.
		if converted, err := yaml.JSONToYAML(text); err == nil && bytes.Equal(converted, terminal.EscapeJSON(converted)) {
			return converted, nil
		}
	}
	return text, nil
}

func (a *app) print(f format, doc document) error {
	text, err := f.encode(doc)
	if err == nil {
		_, err = a.Out.Write(text)
	}
	return err
}

// clean returns a word that the user typed as Kubernetes spells it.
func clean(word string) string { return strings.ToLower(strings.TrimSpace(word)) }

// ringsDocument has something on each ring.
type ringsDocument[R interface {
	Render(*terminal.Page, time.Time)
}] struct {
	metav1.TypeMeta `json:",inline"`
	Time            metav1.Time `json:"time"`
	Rings           []R         `json:"rings"`
}

func (d *ringsDocument[R]) render(page *terminal.Page) {
	if len(d.Rings) == 0 {
		page.Linef("The cluster has no ring.")
	}
	for i, ring := range d.Rings {
		if i > 0 {
			page.Row()
		}
		ring.Render(page, d.Time.Time)
	}
}
