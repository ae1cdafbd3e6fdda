//go:build !amd64 && !arm64

package mt

func vectorKernels() []Kernel { return nil }
