package mt

import "golang.org/x/sys/cpu"

//go:generate go run -C generate . -out ../advance_amd64.s

func vectorKernels() (kernels []Kernel) {
	if cpu.X86.HasAVX512F {
		kernels = append(kernels, Kernel{"AVX-512", 192, advanceAVX512})
	}
	if cpu.X86.HasAVX2 {
		kernels = append(kernels, Kernel{"AVX2", 96, advanceAVX2})
	}
	return kernels
}

//go:noescape
func advanceAVX512(dst, src []uint32, from, to uint32)

//go:noescape
func advanceAVX2(dst, src []uint32, from, to uint32)
