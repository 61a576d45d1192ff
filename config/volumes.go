package config

import "github.com/agentarea/pilotlight/internal/quantity"

// Volumes says where instances' volumes come from, and how much of them a workspace may have.
type Volumes struct {
	// StorageClass is empty for the cluster's default.
	StorageClass string
	DefaultBytes int64
	// WorkspaceBytes and WorkspaceCount are each workspace's quota.
	WorkspaceBytes int64
	WorkspaceCount int
}

func (v *Volumes) settings() []setting {
	return []setting{
		{
			names: names("VOLUME_STORAGE_CLASS"),
			doc:   "The StorageClass of new [volumes](../instances.md#volumes). Unset, the cluster's default.",
			parse: into(&v.StorageClass, objectName),
		},
		{
			names: names("VOLUME_DEFAULT_SIZE"), fallback: "1Gi",
			doc:   "The size of a new volume, unless its spec has one.",
			parse: into(&v.DefaultBytes, quantity.Memory),
		},
		{
			names: names("VOLUME_WORKSPACE_MAX_SIZE"), fallback: "20Gi",
			doc:   "What the sizes of one workspace's volumes may add up to, at most 1Ti.",
			parse: into(&v.WorkspaceBytes, quantity.Memory),
		},
		{
			names: names("VOLUME_WORKSPACE_MAX_COUNT"), fallback: "20",
			doc:   "How many volumes one workspace may have. At 0 no new volume is made.",
			parse: into(&v.WorkspaceCount, integer(0, 10_000)),
		},
	}
}
