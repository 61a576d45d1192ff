package e2b

import (
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
	"github.com/agentarea/pilotlight/internal/quantity"
	"github.com/agentarea/pilotlight/internal/rest"
	"github.com/agentarea/pilotlight/sandbox/internal/live"
	"github.com/agentarea/pilotlight/sandbox/internal/member"
	"github.com/agentarea/pilotlight/sandbox/lease"
)

// envdVersion tells the SDK what a sandbox can do. With this one it refuses file metadata by itself.
const envdVersion = "0.5.7"

// connectionView is what the SDK needs to reach a sandbox.
type connectionView struct {
	SandboxID  string `json:"sandboxID"`
	TemplateID string `json:"templateID"`
	Alias      string `json:"alias"`
	// ClientID means nothing any more, but SDKs require it.
	ClientID           string `json:"clientID"`
	EnvdVersion        string `json:"envdVersion"`
	Domain             string `json:"domain,omitempty"`
	EnvdAccessToken    string `json:"envdAccessToken,omitempty"`
	TrafficAccessToken string `json:"trafficAccessToken,omitempty"`
	// Warning is Pilotlight's addition, which the SDK ignores.
	Warning string `json:"warning,omitempty"`
}

type sandboxView struct {
	connectionView
	State               live.State        `json:"state"`
	StartedAt           time.Time         `json:"startedAt"`
	EndAt               time.Time         `json:"endAt"`
	Metadata            map[string]string `json:"metadata"`
	CPUCount            int64             `json:"cpuCount"`
	MemoryMB            int64             `json:"memoryMB"`
	DiskSizeMB          int64             `json:"diskSizeMB"`
	AllowInternetAccess *bool             `json:"allowInternetAccess,omitempty"`
	Network             struct {
		AllowPublicTraffic bool `json:"allowPublicTraffic"`
	} `json:"network"`
	Lifecycle struct {
		OnTimeout  string `json:"onTimeout"`
		AutoResume bool   `json:"autoResume"`
	} `json:"lifecycle"`
}

func (s *Server) connectionView(sandbox live.Sandbox) connectionView {
	view := s.sandboxView(sandbox).connectionView
	view.EnvdAccessToken, view.TrafficAccessToken = s.Live.AccessToken(sandbox.ID), s.Live.TrafficToken(sandbox.ID)
	return view
}

// sandboxView has no token.
func (s *Server) sandboxView(sandbox live.Sandbox) sandboxView {
	milliCPU, memory := limitsOf(sandbox)
	view := sandboxView{
		connectionView: connectionView{
			SandboxID: sandbox.ID, TemplateID: sandbox.Template, Alias: sandbox.Template, ClientID: "pilotlight",
			EnvdVersion: envdVersion, Domain: s.Settings.Live.Domain, Warning: sandbox.Warning,
		},
		State: sandbox.State, StartedAt: sandbox.StartedAt.UTC(), EndAt: sandbox.EndAt.UTC(),
		Metadata: sandbox.Metadata,
		CPUCount: wholeCPUs(milliCPU), MemoryMB: memory >> 20, DiskSizeMB: s.Settings.Workspace.DiskBytes >> 20,
	}
	// If the template has been removed, its internet access is unknown and is left out.
	choice := lease.Choice{Template: sandbox.Template, NoInternet: sandbox.NoInternet}
	if template, err := s.Live.Leases.Template(choice); err == nil {
		view.AllowInternetAccess = &template.Internet
	}
	view.Network.AllowPublicTraffic = sandbox.Public && s.Settings.Live.PublicPorts
	view.Lifecycle.OnTimeout, view.Lifecycle.AutoResume = "kill", sandbox.AutoResume
	if sandbox.AutoPause {
		view.Lifecycle.OnTimeout = "pause"
	}
	return view
}

// limitsOf gives 0 for a limit that the pod does not have.
func limitsOf(sandbox live.Sandbox) (milliCPU, memory int64) {
	milliCPU, _ = quantity.CPU(sandbox.Machine.CPU)
	memory, _ = quantity.Memory(sandbox.Machine.Memory)
	return milliCPU, memory
}

func wholeCPUs(milliCPU int64) int64 { return max((milliCPU+999)/1000, 1) }

func (s *Server) describeSandbox(c *gin.Context, sandbox live.Sandbox) error {
	view := s.sandboxView(sandbox)
	// Older SDKs connect with the token from here. It runs commands, which a viewer may not.
	if member.MayUseSandboxes(rest.Caller(c), access.User, sandbox.WorkspaceID) {
		view.connectionView = s.connectionView(sandbox)
	}
	c.JSON(http.StatusOK, view)
	return nil
}
