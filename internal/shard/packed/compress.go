package packed

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/klauspost/compress/zstd"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

const (
	// maxDictionary also bounds the time to pack, since zstd copies the dictionary for each object.
	maxDictionary = 256 << 10
	// An object that shrinks less than goodRatio times is unlike those in the dictionary.
	goodRatio = 8
	// One of those joins the dictionary whenever they have taken learnAfter times its size.
	learnAfter = 2
)

// compressor compresses the objects of one kind against a dictionary of some of them. The dictionary grows
// only at its front. A frame counts its references from the end, so the latest dictionary opens every frame.
type compressor struct {
	latest atomic.Pointer[dictionary]

	// mu guards unlike, and is held to change latest.
	mu     sync.Mutex
	unlike int
}

// dictionary pools its coders, which are large, so that a quiet kind has none.
type dictionary struct {
	content            []byte
	encoders, decoders sync.Pool
}

func newCompressor() *compressor {
	c := &compressor{}
	c.latest.Store(newDictionary(make([]byte, 8))) // The least that the format allows.
	return c
}

func newDictionary(content []byte) *dictionary {
	d := &dictionary{content: content}
	d.encoders.New = func() any {
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderDictRaw(1, content), zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithWindowSize(2*maxDictionary), zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false), zstd.WithLowerEncoderMem(true))
		utilruntime.Must(err)
		return encoder
	}
	d.decoders.New = func() any {
		decoder, err := zstd.NewReader(nil, zstd.WithDecoderDictRaw(1, content), zstd.WithDecoderConcurrency(1))
		utilruntime.Must(err)
		return decoder
	}
	return d
}

func (c *compressor) compress(plain, into []byte) []byte {
	d := c.latest.Load()
	encoder := d.encoders.Get().(*zstd.Encoder)
	defer d.encoders.Put(encoder)
	frame := encoder.EncodeAll(plain, into[:0])
	if len(frame)*goodRatio > len(plain) {
		c.learn(plain, len(frame))
	}
	return frame
}

func (c *compressor) learn(plain []byte, took int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	known := c.latest.Load().content
	if c.unlike += took; c.unlike >= learnAfter*len(plain) && len(known)+len(plain) <= maxDictionary {
		c.unlike = 0
		c.latest.Store(newDictionary(slices.Concat(plain, known)))
	}
}

func (c *compressor) expand(frame, into []byte) []byte {
	d := c.latest.Load()
	decoder := d.decoders.Get().(*zstd.Decoder)
	defer d.decoders.Put(decoder)
	plain, err := decoder.DecodeAll(frame, into[:0])
	utilruntime.Must(err) // The frame is this process's own.
	return plain
}
