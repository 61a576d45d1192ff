package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/client"
	"github.com/agentarea/pilotlight/cmd/pilotlight/internal/output"
	"github.com/agentarea/pilotlight/internal/humantime"
	"github.com/agentarea/pilotlight/internal/labels"
)

func (a *app) instanceLogs() *cobra.Command {
	var (
		previous, follow bool
		lines            client.LogLines
	)
	cmd := &cobra.Command{
		Use: "logs NAME", Short: "Print an instance's last lines, with secrets masked, without waking it",
		Args: takes(1, 1), ValidArgsFunction: a.completeInstance,
		Example: `  pilotlight instance logs memory --tail 20
  pilotlight instance logs memory --since 10m --timestamps`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if follow && (previous || a.format != output.Text) {
				return usageError(cmd, "--follow takes neither --previous nor --output")
			}
			options, err := podLogOptions(lines)
			if err != nil {
				return usageError(cmd, "%v", err)
			}
			api, named, err := a.instances(cmd.Context(), args)
			if err != nil {
				return err
			}
			if follow {
				return a.followLogs(cmd.Context(), named[0], options)
			}
			logs, err := api.Logs(cmd.Context(), named[0].ID, lines)
			if err != nil {
				return err
			}
			return a.printLogs(named[0], logs, previous, lines)
		},
	}
	flags := cmd.Flags()
	flags.BoolVarP(&previous, "previous", "p", false,
		"print those of the last server that has ended, or of the start that failed")
	flags.BoolVarP(&follow, "follow", "f", false, "stream the pod's log through the kubeconfig, with nothing masked")
	flags.StringVar(&lines.Tail, "tail", "",
		`how many of the last lines to print, or "all" (default 100; all with --since or --follow)`)
	flags.StringVar(&lines.Since, "since", "", "print no older lines: 10m, 2d, or a time such as 2026-05-01T09:30:00Z")
	flags.BoolVar(&lines.Timestamps, "timestamps", false, "put its time before each line")
	return cmd
}

// podLogOptions checks the flags, and returns what they mean to Kubernetes.
func podLogOptions(lines client.LogLines) (corev1.PodLogOptions, error) {
	options := corev1.PodLogOptions{Timestamps: lines.Timestamps}
	if lines.Tail != "" && lines.Tail != "-1" && !strings.EqualFold(lines.Tail, "all") {
		tail, err := strconv.ParseInt(lines.Tail, 10, 64)
		if err != nil || tail < 0 {
			return options, errors.New(`--tail must be a number of lines, or "all"`)
		}
		options.TailLines = &tail
	}
	if lines.Since != "" {
		since, err := humantime.Parse(lines.Since, time.Now())
		if err != nil {
			return options, fmt.Errorf("--since %w", err)
		}
		options.SinceTime = &metav1.Time{Time: since}
	}
	return options, nil
}

func (a *app) printLogs(i client.Instance, logs client.Logs, previous bool, lines client.LogLines) error {
	chosen := logs.Previous
	if logs.Stderr != "" && (chosen == nil || i.Error != "") {
		chosen = &client.PodOutput{Output: logs.Stderr}
	}
	switch {
	case !previous && logs.Current != nil:
		chosen = logs.Current
	case chosen == nil:
		return fmt.Errorf("%s is %s, and no output of an earlier pod is kept", i.Name, i.Phase)
	case !previous:
		a.say("note: %s is %s and has no pod; this is the output of the last one", i.Name, i.Phase)
	}
	if chosen.Exit != "" {
		a.say("note: %s at %s", chosen.Exit, chosen.EndedAt.Format(time.RFC3339))
	}
	if chosen.Truncated {
		a.say("note: earlier lines did not fit; while the pod runs, --follow reads its whole log")
	}
	if chosen.Pod == "" && (lines.Since != "" || lines.Timestamps) {
		a.say("note: the output of a failed start has no times, so --since and --timestamps do not apply")
	}
	if a.format != output.Text {
		return a.print(chosen, nil)
	}
	return writeLines(a.Out, chosen.Output)
}

// writeLines writes text as it is, and ends its last line.
func writeLines(w io.Writer, text string) error {
	if text != "" && text[len(text)-1] != '\n' {
		text += "\n"
	}
	_, err := io.WriteString(w, text)
	return err
}

// followLogs streams the newest pod's log until that pod ends.
func (a *app) followLogs(ctx context.Context, i client.Instance, options corev1.PodLogOptions) error {
	cluster, err := a.cluster()
	if err != nil {
		return fmt.Errorf("--follow: %w", err)
	}
	pods, err := cluster.Kube.CoreV1().Pods(i.Namespace).List(ctx, metav1.ListOptions{
		LabelSelector: labels.InstanceID + "=" + labels.Value(i.ID), FieldSelector: "status.phase=Running",
	})
	if err != nil {
		return fmt.Errorf("find the pod: %w; without --follow, no access to the cluster is needed", err)
	}
	if len(pods.Items) == 0 {
		return fmt.Errorf("%s is %s and has no pod to follow; use --previous, or wake it with a call", i.Name, i.Phase)
	}
	pod := slices.MaxFunc(pods.Items, func(p, q corev1.Pod) int { return p.CreationTimestamp.Compare(q.CreationTimestamp.Time) })
	// Knative puts its sidecar last.
	options.Container, options.Follow = pod.Spec.Containers[0].Name, true
	log, err := cluster.Streams.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &options).Stream(ctx)
	if err != nil {
		return fmt.Errorf("read the log of %s: %w", pod.Name, err)
	}
	defer log.Close()
	_, err = io.Copy(a.Out, log)
	return err
}
