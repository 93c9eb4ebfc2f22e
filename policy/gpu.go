package policy

import (
	"path"
	"slices"
)

// gpuDevices compute and render. /dev/dri/card* is left out: it drives the
// display, and can read what is on the screen.
var gpuDevices = []struct{ pattern, why string }{
	{"/dev/dri/renderD*", "Mesa's drivers: OpenGL, Vulkan and video"},
	{"/dev/nvidia[0-9]*", "NVIDIA's cards"},
	{"/dev/nvidiactl", "NVIDIA's driver"},
	{"/dev/nvidia-uvm*", "CUDA's unified memory"},
	{"/dev/nvidia-modeset", "NVIDIA's Vulkan driver does not start without it"},
	{"/dev/kfd", "AMD's ROCm"},
	{"/dev/dxg", "the GPU of WSL2"},
}

// IsGPU reports whether p names a device that AllowGPU opens.
func IsGPU(p string) bool {
	return slices.ContainsFunc(gpuDevices, func(device struct{ pattern, why string }) bool {
		matched, _ := path.Match(device.pattern, p) // the patterns are well formed
		return matched
	})
}

// GPUPatterns lists those devices, as patterns for path.Match.
func GPUPatterns() (patterns []string) {
	for _, device := range gpuDevices {
		patterns = append(patterns, device.pattern)
	}
	return patterns
}
