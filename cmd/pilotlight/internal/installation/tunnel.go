package installation

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
)

// GatewayPort is where the gateway's pods and its Service listen.
const GatewayPort = 8000

// Tunnel reaches a gateway pod by port-forward. When that pod goes, the next connection finds another.
type Tunnel struct {
	installation *Installation
	stop         chan struct{}

	// mu lets one caller at a time open a forward, and guards the present one.
	mu      sync.Mutex
	address string
	ended   chan struct{}
}

// Tunnel returns a tunnel that opens when it is first used. Close must follow.
func (i *Installation) Tunnel() *Tunnel { return &Tunnel{installation: i, stop: make(chan struct{})} }

// Close ends the forward.
func (t *Tunnel) Close() { close(t.stop) }

// DialContext connects to the gateway, whatever address it is given.
func (t *Tunnel) DialContext(ctx context.Context, _, _ string) (net.Conn, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	select {
	case <-t.ended:
		t.address = ""
	default:
	}
	if t.address == "" {
		if err := t.open(ctx); err != nil {
			return nil, err
		}
	}
	return new(net.Dialer).DialContext(ctx, "tcp", t.address)
}

func (t *Tunnel) open(ctx context.Context) error {
	dialer, err := t.installation.gatewayDialer(ctx)
	if err != nil {
		return err
	}
	ready, ended := make(chan struct{}), make(chan struct{})
	forward, err := portforward.NewOnAddresses(dialer, []string{"127.0.0.1"},
		[]string{fmt.Sprint("0:", GatewayPort)}, t.stop, ready, nil, nil)
	if err != nil {
		return err
	}
	var failure error
	go func() {
		defer close(ended)
		failure = forward.ForwardPorts()
	}()
	select {
	case <-ready:
	case <-ended:
		return fmt.Errorf("port-forward to the gateway: %w", failure)
	case <-time.After(requestTimeout):
		return errors.New("port-forward to the gateway: the API server does not answer")
	}
	ports, err := forward.GetPorts()
	if err == nil {
		t.address, t.ended = fmt.Sprint("127.0.0.1:", ports[0].Local), ended
	}
	return err
}

// gatewayDialer speaks WebSocket, which passes through proxies, and else SPDY, as kubectl does.
func (i *Installation) gatewayDialer(ctx context.Context) (httpstream.Dialer, error) {
	pods, err := i.Kube.CoreV1().Pods(i.Namespace).List(ctx, metav1.ListOptions{LabelSelector: Selector("gateway")})
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(pods.Items, serves)
	if at < 0 {
		return nil, errors.New("no gateway pod is ready")
	}
	target := i.Streams.CoreV1().RESTClient().Post().Resource("pods").
		Namespace(i.Namespace).Name(pods.Items[at].Name).SubResource("portforward").URL()
	transport, upgrader, err := spdy.RoundTripperFor(i.config)
	if err != nil {
		return nil, err
	}
	websocket, err := portforward.NewSPDYOverWebsocketDialer(target, i.config)
	if err != nil {
		return nil, err
	}
	return portforward.NewFallbackDialer(websocket, spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, target), func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	}), nil
}

func serves(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
