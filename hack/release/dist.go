package release

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/agentarea/pilotlight/hack/command"
	"github.com/agentarea/pilotlight/hack/image"
	"github.com/agentarea/pilotlight/hack/step"
	"github.com/agentarea/pilotlight/internal/imagearchive"
)

// versionForm is what suits both a chart, which wants SemVer, and an image's tag, which cannot hold its "+".
var versionForm = regexp.MustCompile(`^(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$`)

// Dist is one version of Pilotlight, as users get it.
type Dist struct {
	checkout string
	version  string
	arches   []string
}

// NewDist checks what `make` was given. An empty version is the chart's, and an empty arch is both.
func NewDist(checkout, version, arch string) (Dist, error) {
	d := Dist{checkout: checkout, version: strings.TrimPrefix(version, "v"), arches: []string{"amd64", "arm64"}}
	if arch != "" {
		if !slices.Contains(d.arches, arch) {
			return Dist{}, fmt.Errorf("ARCH is %q; it must be amd64 or arm64, or unset for both", arch)
		}
		d.arches = []string{arch}
	}
	if version == "" {
		var chart struct{ Version string }
		content, err := os.ReadFile(filepath.Join(checkout, Chart, "Chart.yaml"))
		if err := errors.Join(err, yaml.Unmarshal(content, &chart)); err != nil {
			return Dist{}, err
		}
		d.version = chart.Version
	}
	if !versionForm.MatchString(d.version) || len(d.version) > 63 {
		return Dist{}, fmt.Errorf("VERSION is %q; it must look like 1.2.3 or 1.2.3-rc.1, in at most 63 characters", version)
	}
	return d, nil
}

// Images builds every image of the release.
func (d Dist) Images(ctx context.Context, steps *step.Reporter) (imagearchive.Images, error) {
	native, err := EnsureBases(ctx, steps)
	if err != nil {
		return nil, err
	}
	variants := map[string][]image.Image{}
	for _, arch := range d.arches {
		bases := native
		if arch == "arm64" {
			if bases, err = native.arm64(ctx, steps); err != nil {
				return nil, fmt.Errorf("%w\nARCH=amd64 leaves arm64 out", err)
			}
		}
		programs, err := build(ctx, steps, "Build Pilotlight for "+arch, d.checkout, image.Target{Arch: arch, Version: d.version})
		if err != nil {
			return nil, err
		}
		for name, spec := range programs.images(bases) {
			spec.Arch = arch
			variants[name] = append(variants[name], spec)
		}
	}
	if slices.Contains(d.arches, "amd64") {
		for name := range stores {
			spec, err := native.Store(ctx, steps, name)
			if err != nil {
				return nil, err
			}
			spec.Arch = "amd64"
			variants[name] = []image.Image{spec}
		}
	}
	images := imagearchive.Images{}
	return images, steps.Do("Assemble images", func(io.Writer) (err error) {
		for name, specs := range variants {
			if images[name+":"+d.version], err = image.Index(specs...); err != nil {
				return fmt.Errorf("image %s: %w", name, err)
			}
		}
		return nil
	})
}

// Write replaces dir with the release's files. A failure leaves dir as it was.
func (d Dist) Write(ctx context.Context, steps *step.Reporter, dir string) error {
	images, err := d.Images(ctx, steps)
	if err != nil {
		return err
	}
	bases, err := EnsureBases(ctx, steps)
	if err != nil {
		return err
	}
	draft := filepath.Join(d.checkout, ".local/dist")
	if err := errors.Join(os.RemoveAll(draft), os.MkdirAll(draft, 0o755)); err != nil {
		return err
	}
	if err := steps.Do("Build the CLI", func(log io.Writer) error { return d.writeCLI(ctx, log, draft) }); err != nil {
		return err
	}
	return steps.Do("Write the release", func(log io.Writer) error {
		run := command.Runner{Dir: d.checkout, Log: log}
		manual := filepath.Join(draft, "pilotlight-manual-"+d.version+".tar.gz")
		examples, err := filepath.Glob(filepath.Join(d.checkout, "examples/*.yaml"))
		if err := errors.Join(
			err,
			run.Run(ctx, filepath.Join(bases.Clients, "bin/helm"), "package", Chart, "--version="+d.version, "--app-version="+d.version, "--destination="+draft),
			run.Run(ctx, "cp", append(examples, "LICENSE", "docs/install.md", draft)...),
			run.Run(ctx, "tar", "--create", "--gzip", "--file="+manual, "README.md", "docs", "examples"),
			writeArchive(filepath.Join(draft, "pilotlight-images-"+d.version+".tar"), images),
		); err != nil {
			return err
		}
		if err := writeChecksums(draft); err != nil {
			return err
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		return os.Rename(draft, dir)
	})
}

func (d Dist) writeCLI(ctx context.Context, log io.Writer, dir string) error {
	run := command.Runner{Dir: d.checkout, Log: log}
	for _, arch := range d.arches {
		program, err := image.Target{Arch: arch, Version: d.version}.Build(ctx, run, "./cmd/pilotlight")
		if err != nil {
			return err
		}
		for _, name := range []string{"pilotlight", "kn-pilotlight"} {
			if err := run.Run(ctx, "cp", program, filepath.Join(dir, name+"-"+d.version+"-linux-"+arch)); err != nil {
				return err
			}
		}
	}
	return nil
}

func writeArchive(name string, images imagearchive.Images) error {
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	return errors.Join(image.WriteArchive(file, images), file.Close())
}

// writeChecksums lists dir's files for `sha256sum --check`.
func writeChecksums(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var sums []byte
	for _, entry := range entries {
		file, err := os.Open(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		hash := sha256.New()
		_, err = io.Copy(hash, file)
		if err := errors.Join(err, file.Close()); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", hash.Sum(nil), entry.Name())
	}
	return os.WriteFile(filepath.Join(dir, "SHA256SUMS"), sums, 0o644)
}
