//go:build (amd64 || arm64) && !oldkernel

package helper

func capKernel(k kernel) kernel { return k }
