package search

import "hash/maphash"

// filterBits leaves most bits of a filter clear for a server of a few dozen tools.
const filterBits = 1 << 12

// A termFilter is a Bloom filter with one hash. A query looks for each of its terms
// in every segment, and most segments lack most terms. The filter says so far
// faster than a map, since a term is hashed once for all segments.
type termFilter [filterBits / 64]uint64

// A filterBit is a term's position in every termFilter.
type filterBit uint16

var filterSeed = maphash.MakeSeed()

func bitOf(term string) filterBit { return filterBit(maphash.String(filterSeed, term) % filterBits) }

func (f *termFilter) add(bit filterBit) { f[bit/64] |= 1 << (bit % 64) }

// mayHave reports false only for a term that was never added.
func (f *termFilter) mayHave(bit filterBit) bool { return f[bit/64]&(1<<(bit%64)) != 0 }
