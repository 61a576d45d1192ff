package config

import (
	"log/slog"
	"maps"
	"strings"
	"testing"
	"time"
)

func environment(more map[string]string) Env {
	env := map[string]string{
		"DATABASE_URL":            "postgres://db/pilotlight",
		"MCP_GATEWAY_AUTH_SECRET": strings.Repeat("s", 32),
		"MCP_BRIDGE_IMAGE":        "bridge:1",
		"SANDBOX_ENABLED":         "false",
	}
	maps.Copy(env, more)
	return func(name string) string { return env[name] }
}

func mustLoad(t *testing.T, more map[string]string) Manager {
	t.Helper()
	m, err := LoadManager(environment(more))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestTheIdleTimeoutDecidesTheDefaultMode(t *testing.T) {
	for value, want := range map[string]struct {
		serverless bool
		idle       time.Duration
	}{
		"":    {false, 10 * time.Minute},
		"0":   {false, 10 * time.Minute},
		"0s":  {false, 10 * time.Minute},
		"10m": {true, 10 * time.Minute},
		"90":  {true, 90 * time.Second},
	} {
		got := mustLoad(t, map[string]string{"MCP_IDLE_TIMEOUT": value}).Instances
		if got.Serverless != want.serverless || got.IdleTimeout != want.idle {
			t.Errorf("MCP_IDLE_TIMEOUT=%q gives %v and %v, want %+v", value, got.Serverless, got.IdleTimeout, want)
		}
	}
}

func TestSettingsWorkAsPeopleWriteThem(t *testing.T) {
	m := mustLoad(t, map[string]string{
		"SERVER_PORT":             "\ufeff8001\r\n",
		"LOG_LEVEL":               "warning",
		"LOG_FORMAT":              `"Text"`,
		"AGENTAREA_MCP_MEMORY":    "1g",
		"DEFAULT_CPU_LIMIT":       "0.5",
		"STARTUP_TIMEOUT":         "2 M",
		"DATABASE_URL":            "postgresql+asyncpg://u:p@db/x",
		"EGRESS_ALLOW":            "10.0.0.0/8, mirror.corp:443,",
		"KUBERNETES_INSTANCE_POD": "nodeSelector:\r\n  pool: tenants\r\n",
	})
	for what, ok := range map[string]bool{
		"port":      m.Server.Port == 8001,
		"log":       m.Log == Log{slog.LevelWarn, "text"},
		"memory":    m.Instances.MemoryLimit == 1<<30,
		"cpu":       m.Instances.MilliCPULimit == 500,
		"timeout":   m.Instances.StartupTimeout == 2*time.Minute,
		"database":  m.DatabaseURL == "postgresql://u:p@db/x",
		"egress":    len(m.EgressAllow) == 2,
		"placement": m.Instances.Placement.NodeSelector["pool"] == "tenants",
	} {
		if !ok {
			t.Errorf("%s was misread: %+v", what, m)
		}
	}
}

func TestTheDatabaseCanBeGivenInParts(t *testing.T) {
	m := mustLoad(t, map[string]string{"DATABASE_URL": "", "POSTGRES_HOST": "db", "POSTGRES_USER": "u", "POSTGRES_PASSWORD": "p@ss/word", "POSTGRES_DB": "x"})
	if want := "postgres://u:p%40ss%2Fword@db:5432/x?sslmode=prefer"; m.DatabaseURL != want {
		t.Errorf("got %s, want %s", m.DatabaseURL, want)
	}
}

func TestEveryBadSettingIsNamedInOneLineWithoutSecrets(t *testing.T) {
	bad := map[string]string{
		"DATABASE_URL":            "",
		"MCP_GATEWAY_AUTH_SECRET": "hunter2",
		"MCP_IDLE_TIMEOUT":        "3s",
		"SERVER_PORT":             "70000",
		"NPM_MIRROR_URL":          "https://u:hunter2@npm.corp",
		"DEFAULT_MEMORY_LIMIT":    "lots",
		"KUBERNETES_INSTANCE_POD": "hostNetwork: true\nhostPID: true",
		"KUBERNETES_NAMESPACE":    "Not Valid",
	}
	_, err := LoadManager(environment(bad))
	if err == nil {
		t.Fatal("no error")
	}
	for name := range bad {
		if !strings.Contains(err.Error(), name) {
			t.Errorf("%s is not named in: %v", name, err)
		}
	}
	if strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "\n") {
		t.Errorf("the error has a secret or a second line: %v", err)
	}
}

func TestASettingThatIsReadTwiceIsRefusedOnce(t *testing.T) {
	for _, name := range []string{"SANDBOX_ROOT_MODE", "SANDBOX_ACTIVATION_PORT", "SANDBOX_ISOLATION_LEVEL", "SANDBOX_CPU_LIMIT"} {
		if _, err := LoadManager(environment(map[string]string{name: "wrong"})); err == nil || strings.Count(err.Error(), name) != 1 {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzLoadManager(f *testing.F) {
	for _, seed := range []string{"10m", "512m", `{"nodeSelector":{"a":"b"}}`, "10.0.0.0/8:1-2", `"`} {
		f.Add(seed, uint8(0))
	}
	settings := new(Manager).settings(environment(nil))
	f.Fuzz(func(t *testing.T, value string, which uint8) {
		name := settings[int(which)%len(settings)].names[0]
		if _, err := LoadManager(environment(map[string]string{name: value})); err != nil && !strings.Contains(err.Error(), name) {
			t.Errorf("the error for %s=%q does not name it: %v", name, value, err)
		}
	})
}

// expectRefusedByName checks that the manager refuses each value of a setting, with an error that names the setting.
func expectRefusedByName(t *testing.T, name string, values ...string) {
	t.Helper()
	for _, value := range values {
		_, err := LoadManager(environment(map[string]string{name: value}))
		if err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s=%s gave %v", name, value, err)
		}
	}
}
