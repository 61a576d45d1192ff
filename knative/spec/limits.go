package spec

// MaxBodyBytes is the size of the largest request body.
const MaxBodyBytes = 1 << 20

// docs/reference/limits.md states each of these.
const (
	maxNameLength = 255 // characters, of names, workspace ids and secret names
	maxImageBytes = 512
	maxURLBytes   = 8 << 10
	maxPathBytes  = 255

	maxArgs      = 256
	maxArgsBytes = 64 << 10

	maxKeyBytes = 253 // of a variable, header or label; a Secret's keys have this limit

	// Linux passes no variable above 128 KiB, and a Secret holds 1 MiB, which
	// must leave room for the values of secrets.
	maxVariables     = 256
	maxVariableBytes = 64 << 10
	maxEnvBytes      = 512 << 10

	maxHeaders      = 64
	maxHeaderBytes  = 8 << 10
	maxHeadersBytes = 32 << 10

	maxLabels     = 64
	maxLabelBytes = 1 << 10
)
