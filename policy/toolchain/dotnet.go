package toolchain

import "strings"

func adjustDotnet(t *toolSetup) {
	// These follow XDG_DATA_HOME where it is set.
	if t.env.Get("XDG_DATA_HOME") != "" {
		t.set("NUGET_HTTP_CACHE_PATH", t.own+"/http-cache")
		t.set("NUGET_PLUGINS_CACHE_PATH", t.own+"/plugins-cache")
	}
	if t.Lstat(t.user.Path + "/.nuget").Exists() {
		const config = ".nuget/NuGet/NuGet.Config"
		t.placeSettings(config, "nuget/NuGet.Config", t.user.Path+"/"+config)
	}
}

// adjustNuGet uses NuGet's own way to read packages from a second directory.
func adjustNuGet(t *toolSetup) {
	const variable = "NUGET_FALLBACK_PACKAGES"
	if t.user.IsDir() {
		t.set(variable, strings.TrimPrefix(t.env.Get(variable)+";"+t.user.Path, ";"))
	}
}
