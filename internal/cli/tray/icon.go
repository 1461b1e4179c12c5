package tray

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
	"image/png"
	"math"
	"runtime"

	"github.com/patchbay/patchbay/internal/gateway/catalog"
)

const iconSize = 64

var colours = map[catalog.Level]color.NRGBA{
	catalog.Healthy:   {R: 0x4f, G: 0x55, B: 0xd8},
	catalog.Degraded:  {R: 0xd9, G: 0x8a, B: 0x12},
	catalog.Unhealthy: {R: 0xd2, G: 0x33, B: 0x3e},
	"":                {R: 0x80, G: 0x83, B: 0x8f},
}

// icon draws two sockets and a cable on a level's colour, in this system's format.
func icon(level catalog.Level) []byte {
	img := image.NewNRGBA(image.Rect(0, 0, iconSize, iconSize))
	// cover is how much of a pixel lies inside a shape, from its distance to the edge.
	cover := func(distance float64) float64 { return min(max(0.5-distance, 0), 1) }
	for py := range iconSize {
		for px := range iconSize {
			x, y := float64(px)-31.5, float64(py)-31.5
			tile := math.Hypot(max(math.Abs(x)-16, 0), max(math.Abs(y)-16, 0)) - 14
			along := min(max((x+y)/2, -12), 12)
			white := cover(min(math.Hypot(x+12, y+12)-7.5, math.Hypot(x-12, y-12)-7.5, math.Hypot(x-along, y-along)-3))
			lighten := func(v uint8) uint8 { return v + uint8(white*float64(255-v)) }
			c := colours[level]
			img.SetNRGBA(px, py, color.NRGBA{R: lighten(c.R), G: lighten(c.G), B: lighten(c.B), A: uint8(255 * cover(tile))})
		}
	}
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, img) // A buffer cannot fail.
	if runtime.GOOS != "windows" {
		return encoded.Bytes()
	}
	// An ICO file with one image: its size, 1 plane, 32 bits, its length and its offset.
	ico := []byte{0, 0, 1, 0, 1, 0, iconSize, iconSize, 0, 0, 1, 0, 32, 0}
	ico = binary.LittleEndian.AppendUint32(ico, uint32(encoded.Len()))
	ico = binary.LittleEndian.AppendUint32(ico, uint32(len(ico)+4))
	return append(ico, encoded.Bytes()...)
}
