//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/agentarea/pilotlight/hack/release"
	"github.com/agentarea/pilotlight/internal/labels"
	"github.com/agentarea/pilotlight/test/harness"
)

// private stands in every argument, command and variable of the test's traffic.
const private = "hunter2-private"

func TestPrometheusAndACollectorSeeWhatTheStackDoes(t *testing.T) {
	t.Parallel()
	server := stack.Create(t, stack.HTTPServer(t).With(drowsy))
	chart := renderMonitoring(t)
	rules := harness.WriteJSON(t, chart.rules)
	checkEachAlertFires(t, rules, chart.alerts)

	collector, targets := stack.Collect(t), scrapeTargets(t, chart)
	prometheus := stack.StartPrometheus(t, object{
		"global":         object{"scrape_interval": "2s", "evaluation_interval": "2s"},
		"rule_files":     []string{rules},
		"scrape_configs": []object{{"job_name": harness.Namespace + "/pilotlight", "static_configs": targets}},
	})
	prometheus.Await(t, fmt.Sprintf("sum(up) == %d", len(targets)))
	// What a counter has gained since then is this test's doing, or that of one beside it.
	awaitGain := func(counters ...string) {
		t.Helper()
		for _, counter := range counters {
			prometheus.Await(t, "sum(increase("+counter+"[1h])) > 0")
		}
	}

	task := stack.Task(t)
	checkExecutionTraces(t, collector, task, targets)
	awaitGain(`pilotlight_claims_total{outcome="ok"}`, `pilotlight_claim_duration_seconds_count`, `pilotlight_executions_total{status="completed"}`,
		`pilotlight_execution_wait_seconds_count`, `pilotlight_execution_step_seconds_count{step="commit"}`,
		`pilotlight_api_requests_total{status="2xx"}`, `pilotlight_admission_reviews_total{tenants="sandboxes",outcome="allowed"}`)
	prometheus.Await(t, `sum(pilotlight_leases) > 0`)
	task.Start("sleep 3600")
	task.Start("true")
	prometheus.Await(t, `sum(pilotlight_executions_open{status="running"}) > 0 and sum(pilotlight_executions_open{status="queued"}) > 0`)
	task.Delete(true)
	awaitGain(`pilotlight_executions_total{status="cancelled"}`, `pilotlight_releases_total{reason="deleted"}`)

	server.AwaitSleep()
	prometheus.Await(t, `sum(pilotlight_instances{phase="sleeping"}) > 0`)
	awaitGain(`pilotlight_pod_seconds_saved_total`)
	checkWakeTrace(t, collector, server)
	server.Post(`{"jsonrpc":"2.0","id":1,"method":"` + private + `"}`)
	refused, err := stack.Send(t.Context(), http.MethodGet, "/instances", nil, nil)
	must(t, err)
	refused.Expect(t, http.StatusUnauthorized)
	refused, err = stack.Send(t.Context(), http.MethodPost, server.MCPPath(), nil, harness.Initialize)
	must(t, err)
	refused.Expect(t, http.StatusUnauthorized)
	awaitGain(`pilotlight_calls_asleep_total{method="tools/list"}`, `pilotlight_wakes_total`, `pilotlight_wake_duration_seconds_count{outcome="ok"}`,
		`pilotlight_calls_total{method="tools/call",outcome="ok"}`, `pilotlight_calls_total{method="other"}`,
		`pilotlight_refusals_total{container="gateway",reason="unauthorized"}`, `pilotlight_refusals_total{container="manager",reason="unauthorized"}`)

	// Both managers answer, and one speaks for the installation.
	prometheus.Await(t, `count(pilotlight_build_info{program="manager"}) == 2 and count(pilotlight_instance_pods) == 1 and count(pilotlight_pool_ready) == 1`)
	checkDashboard(t, prometheus, chart.dashboard)
	checkAlertsRestOnSeries(t, prometheus, chart.alerts)
	checkTableOfMetrics(t, prometheus, server.ID, server.Slug, task.ID, task.WorkspaceID, private)

	_, tokenPath, _ := strings.Cut(server.InternalURL, "/mcp/")
	for _, secret := range []string{private, stack.Secret, tokenPath} {
		if strings.Contains(collector.Received(), secret) {
			t.Errorf("a span holds %q", secret)
		}
	}
	checkMetricsAreClosed(t, targets)
}

func checkMetricsAreClosed(t *testing.T, targets []target) {
	public, err := http.Get(stack.URL + "/metrics")
	must(t, err)
	defer public.Body.Close()
	equal(t, "the status of /metrics at the public address", public.StatusCode, http.StatusNotFound)

	tenant := awaitPodPhase(t, admitPod(t, barePod(t, newNamespace(t, labels.Instances), "sleep 600")), corev1.PodRunning)
	allowed, err := stack.ListenAllowed()
	must(t, err)
	defer allowed.Close()
	eventually(t, "an allowed connection", func() error {
		return connections{"a tenant", tenant, map[string]string{"an allow-listed address": allowed.Addr().String()}}.are(t, "open")
	})
	ports := connections{"a tenant", tenant, map[string]string{}}
	for _, target := range targets {
		ports.to[target.Labels["pod"]] = target.Addresses[0]
	}
	must(t, ports.are(t, "closed"))
}

// monitoring is what the chart makes when its three optional objects are enabled.
type monitoring struct {
	selector  metav1.LabelSelector
	port      string
	rules     json.RawMessage
	alerts    map[string]string // expressions, by name
	dashboard string
}

func renderMonitoring(t *testing.T) (m monitoring) {
	rendered, err := stack.Try("helm", "template", release.Name, release.Chart, "--namespace="+harness.Namespace,
		"--values="+release.Chart+"/ci/lint-values.yaml", "--show-only=templates/monitoring.yaml",
		"--set=metrics.podMonitor.enabled=true,metrics.alerts.enabled=true,metrics.dashboard.enabled=true")
	must(t, err)
	m.alerts = map[string]string{}
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		var (
			o struct {
				Kind     string
				Metadata metav1.ObjectMeta
				Spec     json.RawMessage
				Data     map[string]string
			}
			spec struct {
				Selector            metav1.LabelSelector
				PodMetricsEndpoints []struct{ Port string }
				Groups              []struct {
					Rules []struct{ Alert, Expr string }
				}
			}
		)
		must(t, yaml.Unmarshal([]byte(document), &o))
		must(t, yaml.Unmarshal(o.Spec, &spec))
		switch o.Kind {
		case "PodMonitor":
			m.selector, m.port = spec.Selector, spec.PodMetricsEndpoints[0].Port
		case "PrometheusRule":
			m.rules = o.Spec
			for _, rule := range spec.Groups[0].Rules {
				m.alerts[rule.Alert] = rule.Expr
			}
		case "ConfigMap":
			m.dashboard = o.Data["pilotlight.json"]
			equal(t, "the sidecar's label", o.Metadata.Labels["grafana_dashboard"], "1")
		}
	}
	return m
}

// target is one of Prometheus's static_configs.
type target struct {
	Addresses []string          `json:"targets"`
	Labels    map[string]string `json:"labels"`
}

// scrapeTargets does what the Prometheus Operator would do with the PodMonitor.
func scrapeTargets(t *testing.T, m monitoring) (targets []target) {
	pods, err := stack.Kube.CoreV1().Pods(harness.Namespace).List(t.Context(), metav1.ListOptions{
		LabelSelector: metav1.FormatLabelSelector(&m.selector), FieldSelector: "status.phase=Running",
	})
	must(t, err)
	for _, pod := range pods.Items {
		container := pod.Spec.Containers[0]
		n := slices.IndexFunc(container.Ports, func(port corev1.ContainerPort) bool { return port.Name == m.port })
		if n < 0 {
			t.Fatalf("%s has no port named %q", pod.Name, m.port)
		}
		if pod.DeletionTimestamp == nil {
			targets = append(targets, target{
				Addresses: []string{fmt.Sprintf("%s:%d", pod.Status.PodIP, container.Ports[n].ContainerPort)},
				Labels:    map[string]string{"namespace": pod.Namespace, "pod": pod.Name, "container": container.Name},
			})
		}
	}
	return targets
}

func checkWakeTrace(t *testing.T, collector *harness.Collector, server *harness.Instance) {
	trace, parent := harness.NewTrace()
	session, err := stack.Dial(t.Context(), server.MCPPath(), http.Header{"Traceparent": {parent}}, nil)
	must(t, err)
	defer session.Close()
	_, err = session.ListTools(t.Context(), nil)
	must(t, err)
	_, err = session.Text(t.Context(), "echo", object{"text": private})
	must(t, err)
	headers, err := session.Text(t.Context(), "headers", object{})
	must(t, err)
	contains(t, "the server's headers", headers, "Traceparent:[00-"+trace)
	lacks(t, "the server's headers", headers, parent)

	equal(t, "who answered the list", collector.Await(t, trace, "gateway:mcp tools/list").Attributes["pilotlight.answered_by"], "gateway")
	call := collector.Await(t, trace, "gateway:mcp tools/call > gateway:wake > gateway:upstream").Parent.Parent
	equal(t, "the span's instance", call.Attributes["pilotlight.instance"], server.ID)
	equal(t, "the span's tool", call.Attributes["gen_ai.tool.name"], "echo")
	collector.Await(t, trace, "gateway:mcp tools/call > gateway:upstream")
	wakes := slices.DeleteFunc(collector.Joined(trace), func(s *harness.Span) bool { return s.Name != "wake" || s.Parent.ID != call.ID })
	equal(t, "the number of the call's wakes", len(wakes), 1)
}

func checkExecutionTraces(t *testing.T, collector *harness.Collector, task *harness.Task, targets []target) {
	body := task.Body("echo " + private + " > " + private)
	signed := func(parent string) http.Header {
		header := task.Signed(task.Claims("create", "", body))
		header.Set("Traceparent", parent)
		return header
	}
	trace, parent := harness.NewTrace()
	response, err := stack.Send(t.Context(), http.MethodPost, "/sandbox/executions", signed(parent), body)
	must(t, err)
	response.Expect(t, http.StatusAccepted)
	for _, step := range []string{"claim", "restore", "command", "commit"} {
		span := collector.Await(t, trace, "gateway:api > manager:POST /sandbox/executions > manager:execution > manager:"+step)
		equal(t, "the execution's task", span.Parent.Attributes["pilotlight.task"], task.ID)
	}

	// Either manager may run an execution that has waited behind another. Both are asked, until one runs the other's.
	direct := &http.Client{Transport: &http.Transport{DialContext: stack.DialContext, DisableKeepAlives: true}}
	trace, parent = harness.NewTrace()
	eventually(t, "an execution on another replica", func() error {
		for _, span := range collector.Joined(trace) {
			if span.Name == "execution" && span.Attributes["service.instance.id"] != span.Parent.Attributes["service.instance.id"] {
				return nil
			}
		}
		queue := []string{task.Start("sleep 1")}
		for _, manager := range targets {
			if manager.Labels["container"] == "manager" {
				host, _, _ := strings.Cut(manager.Addresses[0], ":")
				request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+host+":8000/sandbox/executions", strings.NewReader(body))
				must(t, err)
				request.Header = signed(parent)
				answer, err := direct.Do(request)
				must(t, err)
				var record harness.Execution
				must(t, errors.Join(json.NewDecoder(answer.Body).Decode(&record), answer.Body.Close()))
				queue = append(queue, record.ID)
			}
		}
		task.AwaitStatus(queue[len(queue)-1], "completed")
		return errors.New("each ran where it was taken")
	})
}

// selectors matches each series selector of an expression, since all of them name the namespace.
var selectors = regexp.MustCompile(`\w+\{[^}]*\}`)

func checkDashboard(t *testing.T, prometheus *harness.Prometheus, text string) {
	var dashboard struct {
		Panels []struct {
			Type, Title string
			Targets     []struct{ Expr, LegendFormat string }
		}
	}
	must(t, json.Unmarshal([]byte(text), &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Error("the dashboard has no panel")
	}
	variables := strings.NewReplacer("$namespace", harness.Namespace, "$__rate_interval", "5m", "$__range", "1h")
	for _, panel := range dashboard.Panels {
		equal(t, "that the panel "+panel.Title+" has queries", len(panel.Targets) > 0, panel.Type != "row")
		for _, query := range panel.Targets {
			samples, err := prometheus.Query(t.Context(), variables.Replace(query.Expr))
			if err != nil {
				t.Errorf("%s: %v", panel.Title, err)
				continue
			}
			for _, label := range regexp.MustCompile(`\{\{(\w+)\}\}`).FindAllStringSubmatch(query.LegendFormat, -1) {
				if samples[0].Labels[label[1]] == "" {
					t.Errorf("%s: the legend names %s, which %v lacks", panel.Title, label[1], samples[0].Labels)
				}
			}
		}
	}
}

func checkAlertsRestOnSeries(t *testing.T, prometheus *harness.Prometheus, alerts map[string]string) {
	var loaded struct {
		Groups []struct {
			Rules []struct{ Name, Health, LastError string }
		}
	}
	must(t, prometheus.Get(t.Context(), "rules", &loaded))
	equal(t, "the number of rules that Prometheus evaluates", len(loaded.Groups[0].Rules), len(alerts))
	for _, rule := range loaded.Groups[0].Rules {
		equal(t, "the health of "+rule.Name, rule.Health+rule.LastError, "ok")
		used := selectors.FindAllString(alerts[rule.Name], -1)
		equal(t, "the number of scoped selectors in "+rule.Name, len(used), strings.Count(alerts[rule.Name], "pilotlight_"))
		for _, selector := range used {
			if _, err := prometheus.Query(t.Context(), selector); err != nil {
				t.Errorf("%s: %v", rule.Name, err)
			}
		}
	}
}

// checkEachAlertFires has promtool run the rules on a healthy installation's series, and then with each fault of test/fixtures/alerts.yaml.
func checkEachAlertFires(t *testing.T, rules string, alerts map[string]string) {
	var fixture struct {
		Healthy map[string]string
		Faults  map[string]map[string]string
	}
	must(t, yaml.UnmarshalStrict([]byte(stack.Fixture(t, "alerts.yaml")), &fixture))
	equal(t, "the list of faults", fmt.Sprint(slices.Sorted(maps.Keys(fixture.Faults))), fmt.Sprint(slices.Sorted(maps.Keys(alerts))))
	scenario := func(name string, fault map[string]string, firing ...object) object {
		var series []object
		for selector, values := range fixture.Healthy {
			selector, values = strings.Replace(selector, "{", `{namespace="`+harness.Namespace+`",`, 1), cmp.Or(fault[selector], values)
			series = append(series, object{"series": selector, "values": values})
		}
		return object{"name": name, "interval": "1m", "input_series": series, "promql_expr_test": []object{
			{"expr": `count by (alertname) (ALERTS{alertstate="firing"})`, "eval_time": "40m", "exp_samples": firing},
		}}
	}
	tests := []object{scenario("healthy", nil)}
	for alert, fault := range fixture.Faults {
		tests = append(tests, scenario(alert, fault, object{"labels": `{alertname="` + alert + `"}`, "value": 1}))
	}
	_, err := stack.Try(harness.PrometheusProgram(t, "promtool"), "test", "rules", harness.WriteJSON(t, object{"rule_files": []string{rules}, "tests": tests}))
	must(t, err)

	page := metricsPage(t)
	for alert := range alerts {
		listed := strings.Contains(page, "\n| `"+alert+"` |")
		equal(t, "that docs/reference/metrics.md lists "+alert, listed, true)
	}
}

func metricsPage(t *testing.T) string {
	page, err := os.ReadFile(filepath.Join(stack.Checkout, "docs", "reference", "metrics.md"))
	must(t, err)
	return string(page)
}

// checkTableOfMetrics compares the manual's metrics, labels and label values with those scraped, none of which may hold a caller's own name.
func checkTableOfMetrics(t *testing.T, prometheus *harness.Prometheus, unbounded ...string) {
	documented := map[string]bool{}
	for _, row := range regexp.MustCompile("(?m)^\\| `(pilotlight_\\w+)`[^|]*\\|([^|]*)\\|").FindAllStringSubmatch(metricsPage(t), -1) {
		documented[row[1]] = true
		for _, label := range regexp.MustCompile("`(\\w+)`:?([^`<]*)").FindAllStringSubmatch(row[2], -1) {
			for value := range strings.SplitSeq(label[2], ",") {
				documented[row[1]+" "+label[1]+"="+strings.TrimSpace(value)] = true
			}
		}
	}
	scraped, histogram := map[string]bool{}, regexp.MustCompile(`_(bucket|sum|count)$`)
	for _, sample := range prometheus.Await(t, `{__name__=~"pilotlight_.+"}`) {
		name := histogram.ReplaceAllString(sample.Labels["__name__"], "")
		scraped[name] = true
		for label, value := range sample.Labels {
			if slices.ContainsFunc(unbounded, func(own string) bool { return strings.Contains(value, own) }) {
				t.Errorf("%s has the label %s=%q", name, label, value)
			}
			// A label that the table gives no values has those of another row, or the version.
			if documented[name+" "+label+"="] {
				value = ""
			}
			if !slices.Contains([]string{"__name__", "le", "job", "instance", "namespace", "pod", "container"}, label) {
				scraped[name+" "+label+"="+value] = true
			}
		}
	}
	for entry := range scraped {
		equal(t, "that docs/reference/metrics.md lists "+entry, documented[entry], true)
	}
	for entry := range documented {
		equal(t, "that a program serves "+entry, scraped[entry], true)
	}
}
