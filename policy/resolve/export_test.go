package resolve

const (
	MaxGitFile    = maxGitFile
	MaxMacScratch = maxMacScratch
)
