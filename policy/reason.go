package policy

import "strings"

// Flag is a flag of sbx run. A Decision names one as the way to allow an act,
// and a Reason as the setting that it rests on.
type Flag string

// The flags that decisions name.
const (
	FlagPolicy         Flag = "--policy"
	FlagRead           Flag = "--read"
	FlagWrite          Flag = "--write"
	FlagDenyRead       Flag = "--deny-read"
	FlagMask           Flag = "--mask"
	FlagDenyWrite      Flag = "--deny-write"
	FlagHideHome       Flag = "--hide-home"
	FlagAllowGit       Flag = "--allow-git"
	FlagAllowGPU       Flag = "--allow-gpu"
	FlagNet            Flag = "--net"
	FlagAllowHost      Flag = "--allow-host"
	FlagAllowPort      Flag = "--allow-port"
	FlagAllowLocalhost Flag = "--allow-localhost"
	FlagAllowSocket    Flag = "--allow-socket"
	FlagEnv            Flag = "--env"
	FlagStrictEnv      Flag = "--strict-env"
)

// Cause is the kind of a Reason. Code that has to tell reasons apart compares
// these, and never their words.
type Cause uint8

// The causes. The table below has the words for each.
const (
	NoCause Cause = iota

	// A setting of the user's.
	ByRead
	ByWrite
	ByDenyRead
	ByDenyWrite
	ByMask
	ByAllowGit
	ByAllowGPU
	ByNet
	ByAllowHost
	ByAllowPort
	ByAllowLocalhost
	ByAllowSocket
	ByDenyCommand
	ByAskCommand
	ByUnconfinedMode
	ByReadOnlyMode

	// What is allowed by default.
	OwnObject
	StandardStream
	ReadableByDefault
	InWorkspace
	InTempDir
	InSharedTemp
	InCache
	InScratch
	SettingsCopy
	InSharedMemory
	Bookkeeping
	HarmlessDevice
	OpenInHome
	NoCommandRule

	// What is hidden.
	Secret
	ClosedHome
	GitToken
	ClosedDevice
	StrayDevice
	OtherProcess

	// What cannot be written.
	NotWritable
	OthersEntry
	LinkedElsewhere
	KernelDir
	OwnFile
	AgentSettings
	EditorSettings
	Repository
	NewRepository
	GitSettings
	GitRunsIt
	GitIndex
	GitFilesOnly
	NamedByPointer
	Unsearchable
	LeadsToHidden
	LeadsToRule
	LeadsToSocket
	TopOfGrant
	DeviceOpensOnly
	SetIDBit

	// What cannot be reached.
	NoNetwork
	ClosedUDP
	ClosedService
	ClosedSocket
	MovedSocket
	ProxyNotUsed
	NotListed
	InnerAddress
	TunnelRefused
	AuditFailed

	// What cannot be called.
	ProcessOutside
	ForeignProgram
	NoNamespaces
	NoMessageQueues
	NoKeyrings
	NoRawSockets
	ClosedCall

	// What becomes of a variable.
	ByEnv
	ByStrictEnv
	KnownVariable
	PlainValue
	CredentialName
	BoundCredential
	SecretValue
	SecretPart
	LoaderControl
	ServiceAddress
	OwnVariable

	causeCount
)

// causes has the words for each cause, in which % stands for the Detail, and the flag that it rests on.
var causes = [causeCount]struct {
	words string
	flag  Flag
}{
	ByRead:           {"--read %", FlagRead},
	ByWrite:          {"--write %", FlagWrite},
	ByDenyRead:       {"--deny-read %", FlagDenyRead},
	ByDenyWrite:      {"--deny-write %", FlagDenyWrite},
	ByMask:           {"--mask %", FlagMask},
	ByAllowGit:       {"--allow-git", FlagAllowGit},
	ByAllowGPU:       {"--allow-gpu", FlagAllowGPU},
	ByNet:            {"--net", FlagNet},
	ByAllowHost:      {"--allow-host", FlagAllowHost},
	ByAllowPort:      {"--allow-port", FlagAllowPort},
	ByAllowLocalhost: {"--allow-localhost", FlagAllowLocalhost},
	ByAllowSocket:    {"--allow-socket", FlagAllowSocket},
	ByDenyCommand:    {words: "deny_command has %"},
	ByAskCommand:     {words: "ask_command has %"},
	ByUnconfinedMode: {"the policy is %", FlagPolicy},
	ByReadOnlyMode:   {"the policy is read-only", FlagPolicy},

	OwnObject:         {words: "the command's own"},
	StandardStream:    {words: "a standard stream, as it was opened"},
	ReadableByDefault: {words: "readable by default"},
	InWorkspace:       {words: "the workspace"},
	InTempDir:         {words: "a temp folder"},
	InSharedTemp:      {words: "a new entry of a shared temp folder, or this workspace's own"},
	InCache:           {words: "the sandbox's cache"},
	SettingsCopy:      {words: "a copy of your settings, without their secrets"},
	InScratch:         {words: "the scratch folder"},
	InSharedMemory:    {words: "shared memory"},
	Bookkeeping:       {words: "an agent's bookkeeping"},
	HarmlessDevice:    {words: "a harmless device"},
	OpenInHome:        {words: "the closed home folder leaves it readable"},
	NoCommandRule:     {words: "no command rule matches"},

	Secret:       {words: "% hidden"},
	ClosedHome:   {"the home folder is closed", FlagHideHome},
	GitToken:     {words: "it holds a token, so commands get a copy without that"},
	ClosedDevice: {words: "devices are closed"},
	StrayDevice:  {words: "a device node outside /dev is closed"},
	OtherProcess: {words: "other processes' memory and environment are closed"},

	NotWritable:     {words: "outside the writable paths"},
	OthersEntry:     {words: "another program made it, in a shared temp folder"},
	LinkedElsewhere: {words: "it has hard links elsewhere, and cannot be replaced by a copy"},
	KernelDir:       {words: "the kernel's folders are read-only"},
	OwnFile:         {words: "sbx's own files are read-only"},
	AgentSettings:   {words: "agents' settings are read-only"},
	EditorSettings:  {words: "editors' settings are read-only"},
	Repository:      {words: "repositories are read-only"},
	NewRepository:   {words: "git would run a new repository's settings, once the index names it"},
	GitSettings:     {words: "git's settings and hooks stay read-only"},
	GitRunsIt:       {words: "git runs what it holds"},
	GitIndex:        {words: "an index can only be replaced, by one that names no path outside its working tree"},
	GitFilesOnly:    {words: "a repository takes only files and new folders"},
	NamedByPointer:  {words: "% leads there: remove that if it is not yours"},
	Unsearchable:    {words: "it cannot be searched for a repository"},
	LeadsToHidden:   {words: "it leads to a hidden path"},
	LeadsToRule:     {words: "it leads to %, which stays in place"},
	LeadsToSocket:   {words: "it leads to an allowed socket, which stays in place"},
	TopOfGrant:      {words: "the top of a writable path stays in place"},
	DeviceOpensOnly: {words: "devices can only be opened"},
	SetIDBit:        {words: "a setuid or setgid bit was left off, since it would lend your identity to others"},

	NoNetwork:     {words: "no network"},
	ClosedUDP:     {words: "UDP is closed"},
	ClosedService: {words: "the host's services are closed"},
	ClosedSocket:  {words: "the host's sockets are closed"},
	MovedSocket:   {words: "a socket that is closed would be allowed under that name"},
	ProxyNotUsed:  {words: "only the proxy leads out, and the program did not use it"},
	NotListed:     {"not on the allowlist", FlagAllowHost},
	InnerAddress:  {words: "it resolves to %"},
	TunnelRefused: {words: "%"}, // the proxy says what the client sent
	AuditFailed:   {words: "the audit log cannot be written"},

	ProcessOutside:  {words: "processes outside the sandbox are out of reach"},
	ForeignProgram:  {words: "32-bit programs cannot be confined, and are ended"},
	NoNamespaces:    {words: "namespaces and mounts would change what paths mean"},
	NoMessageQueues: {words: "message queues are shared by the whole machine"},
	NoKeyrings:      {words: "keyrings hold the user's secrets"},
	NoRawSockets:    {words: "raw sockets lead around the policy"},
	ClosedCall:      {words: "it watches or changes the kernel or the machine"},

	ByEnv:           {"--env %", FlagEnv},
	ByStrictEnv:     {"--strict-env passes only known names", FlagStrictEnv},
	KnownVariable:   {words: "a known name"},
	PlainValue:      {words: "a plain value"},
	CredentialName:  {words: "the name is a credential's"},
	BoundCredential: {words: "the proxy puts in the value, for the hosts that it is bound to"},
	SecretValue:     {words: "the value looks like a secret"},
	SecretPart:      {words: "a part of the value looks like a secret"},
	LoaderControl:   {words: "it controls the dynamic loader"},
	ServiceAddress:  {words: "it leads to a service outside"},
	OwnVariable:     {words: "it is sbx's own"},
}

// Reason says why an act is allowed or denied.
type Reason struct {
	Cause Cause
	// Outer is set if it is the reason of an sbx that this one runs inside.
	Outer bool
	// Detail completes the words of some causes: a setting's entry, a path, an address.
	Detail string
}

// Reason returns the reason that has this cause and no detail.
func (c Cause) Reason() Reason { return Reason{Cause: c} }

// With returns the reason that has this cause and detail.
func (c Cause) With(detail string) Reason { return Reason{Cause: c, Detail: detail} }

// String words the reason for a person.
func (r Reason) String() string {
	if r.Cause >= causeCount { // another process has sent it
		return "a rule of another version of sbx"
	}
	words := strings.Replace(causes[r.Cause].words, "%", r.Detail, 1)
	if r.Outer {
		return "in the outer sandbox, " + words
	}
	return words
}

// Setting returns the flag that the reason rests on, or "" for a default.
func (r Reason) Setting() Flag {
	if r.Cause >= causeCount {
		return ""
	}
	return causes[r.Cause].flag
}
