package tools

// Servers that only tests run. None goes into an image or a release.
var (
	// MinIO has bin/minio, a second S3 server. It is under the AGPL, so it must never be linked or shipped.
	MinIO = conda("minio", "Install MinIO", "", "minio-server=2025.01.20.14.49.07")
	// PgBouncer has usr/sbin/pgbouncer, and below usr/lib those of its libraries that a host may lack.
	// Their packages' names differ between releases of Debian.
	PgBouncer = debian("pgbouncer", "Unpack PgBouncer",
		"pgbouncer", "?name(^libevent-2)?version(.)", "?name(^libc-?ares2$)?version(.)")
	// Prometheus has prometheus and promtool in bin. conda-forge's lacks promtool, and only some releases of Debian
	// package it apart.
	Prometheus = debian("prometheus", "Unpack Prometheus", "?or(?exact-name(prometheus),?exact-name(promtool))")
)
