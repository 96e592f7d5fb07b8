package terminal

import (
	"bytes"
	"fmt"
	"strings"
	"text/tabwriter"
)

// Page collects lines and aligned rows. All that goes into it is escaped.
type Page struct {
	text  bytes.Buffer
	table *tabwriter.Writer
}

// Row adds a row, whose cells are aligned with those of the rows next to it.
func (p *Page) Row(cells ...string) {
	if p.table == nil {
		p.table = tabwriter.NewWriter(&p.text, 0, 0, 3, ' ', 0)
	}
	safe := make([]string, len(cells))
	for i, cell := range cells {
		safe[i] = Escape(cell)
	}
	_, _ = fmt.Fprintln(p.table, strings.TrimRight(strings.Join(safe, "\t"), "\t ")) // A buffer takes everything.
}

// Linef adds a line, which ends the alignment of the rows above it.
func (p *Page) Linef(format string, args ...any) { p.Row(fmt.Sprintf(format, args...)) }

// Bytes returns the page so far.
func (p *Page) Bytes() []byte {
	if p.table != nil {
		_ = p.table.Flush()
	}
	return p.text.Bytes()
}

// Count returns a number with its noun, such as "1 object" or "2 objects".
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}
