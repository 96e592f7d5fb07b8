package packed

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

const (
	// A kind has at most maxBases, and gets no more once they take maxBaseBytes.
	maxBases, maxBaseBytes = 128, 1 << 20
	// An object is new if it shrinks less than goodRatio times, and its sketch has less than alike in common with any base's.
	goodRatio, alike = 8, 3 * len(sketch{}) / 4
	// A new object becomes a base whenever the new ones have taken learnAfter times its size.
	learnAfter = 2
)

// compressor compresses each object of a kind against the most similar of a few earlier ones, which is most
// likely from the same template. One zstd dictionary of them all must be copied for each object, and costs more.
type compressor struct {
	// mu guards the fields below. bases only grows.
	mu                  sync.Mutex
	bases               []*base
	baseBytes, newBytes int
}

type base struct {
	sketch  sketch
	decoder *s2.Dict
	// encoders are pooled, since each has a table of 32 KiB.
	encoders sync.Pool
}

// sketch is a MinHash: the more two texts share, the more of their entries are equal.
type sketch [32]uint32

func sketchOf(plain []byte) (s sketch) {
	for ; len(plain) >= 8; plain = plain[1:] {
		hash := binary.LittleEndian.Uint64(plain) * 0x9e3779b97f4a7c15
		s[hash>>59] = max(s[hash>>59], uint32(hash>>27))
	}
	return s
}

func newBase(plain []byte, s sketch) *base {
	// s2 wants a least size, and room behind it, without which each encoder would have its own copy.
	content := slices.Concat(plain, make([]byte, 16))[:max(len(plain), s2.MinDictSize)]
	return &base{sketch: s, decoder: s2.MakeDict(content, nil), encoders: sync.Pool{New: func() any { return s2.MakeDict(content, nil) }}}
}

func (c *compressor) nearest(s *sketch) (best *base, most int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bases == nil {
		c.bases = []*base{newBase(nil, sketch{})}
	}
	for _, b := range c.bases {
		common := 0
		for i := range s {
			if s[i] == b.sketch[i] {
				common++
			}
		}
		if common >= most {
			best, most = b, common
		}
	}
	return best, most
}

func (c *compressor) compress(plain, into []byte) (*base, []byte) {
	head := plain[:min(len(plain), s2.MaxDictSize)] // Only that can refer to a base.
	s := sketchOf(head)
	b, common := c.nearest(&s)
	encoder := b.encoders.Get().(*s2.Dict)
	defer b.encoders.Put(encoder)
	frame := encoder.Encode(into, plain)
	if len(frame)*goodRatio > len(plain) && common < alike {
		c.learn(head, s, len(frame))
	}
	return b, frame
}

func (c *compressor) learn(plain []byte, s sketch, took int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.newBytes += took; c.newBytes >= learnAfter*len(plain) && len(c.bases) < maxBases && c.baseBytes < maxBaseBytes {
		c.bases, c.baseBytes, c.newBytes = append(c.bases, newBase(plain, s)), c.baseBytes+len(plain), 0
	}
}

func (b *base) expand(frame, into []byte) []byte {
	plain, err := b.decoder.Decode(into, frame)
	utilruntime.Must(err) // The frame is this process's own.
	return plain
}
