package mt

// Every arm64 processor that Go supports has NEON.
func vectorKernels() []Kernel { return []Kernel{{"NEON", 48, advanceNEON}} }

//go:noescape
func advanceNEON(dst, src []uint32, from, to uint32)
