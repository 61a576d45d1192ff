package released

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/agentarea/pilotlight/hack/command"
)

const module = "github.com/agentarea/pilotlight"

var (
	// inPromisedFolder matches a line of apidiff that is about a folder whose exported names are released.
	inPromisedFolder = regexp.MustCompile(`^- (\./|package ` + module + `/)(knative|sandbox|webhook|activation|config)[/.:]`)
	// typeChange matches a line about a type or a signature, and captures it as it was and as it is.
	typeChange = regexp.MustCompile(`changed from (.*) to (.*)`)
	// internalPackage matches the qualifier of a type that no outside program can name.
	internalPackage = regexp.MustCompile(module + `/(\w+/)*internal/[\w/]+\.`)
)

// CheckAPI fails if a program that was written against the release would not compile against the checkout that
// run is in, and lists the causes in run's log. apidiff is the path of that program.
func CheckAPI(ctx context.Context, run command.Runner, apidiff string) error {
	source, err := Checkout(ctx, run)
	if err != nil {
		return err
	}
	// The file's format is that of this build of apidiff, so it is kept beside it.
	api := filepath.Join(filepath.Dir(apidiff), Commit+".api")
	if _, err := os.Stat(api); errors.Is(err, fs.ErrNotExist) {
		inRelease := run
		inRelease.Dir = source
		if err := inRelease.Run(ctx, apidiff, "-m", "-w", api+".part", module); err != nil {
			return err
		}
		if err := os.Rename(api+".part", api); err != nil {
			return err
		}
	}
	unlogged := run // Most of the report is about folders whose names are not released.
	unlogged.Log = nil
	report, err := unlogged.Output(ctx, apidiff, "-m", "-incompatible", api, module)
	if err != nil {
		return err
	}
	if found := breaks(report); len(found) > 0 {
		fmt.Fprintf(run.Log, "These break programs that were written against %.7s:\n%s\n", Commit, strings.Join(found, "\n"))
		return fmt.Errorf("%d released names have changed", len(found))
	}
	return nil
}

// breaks picks from apidiff's report the changes that an outside program can notice.
func breaks(report string) (found []string) {
	for line := range strings.SplitSeq(report, "\n") {
		if inPromisedFolder.MatchString(line) && !harmless(line) {
			found = append(found, line)
		}
	}
	return found
}

// harmless reports whether a change is to a signature that no outside program could use, or only moves a type behind
// an alias. apidiff does not look into such a type, so this package's tests name its released fields.
func harmless(line string) bool {
	change := typeChange.FindStringSubmatch(line)
	if change == nil {
		return false
	}
	was, is := change[1], change[2]
	return internalPackage.MatchString(was) || was == internalPackage.ReplaceAllString(is, "")
}
