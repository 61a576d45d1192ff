package node

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/agentarea/pilotlight/hack/command"
	"github.com/agentarea/pilotlight/hack/postgres"
	"github.com/agentarea/pilotlight/hack/seaweedfs"
)

// The services that tests have reason to stop.
const (
	ServiceEnforcer = "enforcer"
	ServicePostgres = "postgres"
	ServiceRedis    = "redis"
	ServiceRegistry = "registry"
	ServiceS3       = "s3"
)

const (
	enforcerTable = "inet kube-network-policies"
	nobody        = 65534
	postgresData  = "/var/lib/postgresql/data"
	kubeconfig    = "--kubeconfig=" + etcDir + "/kubeconfig"
)

// rareGC trades memory for the processor time that the garbage collector would take from a small machine.
var rareGC = []string{"GOGC=300"}

// services lists what runs on the node, in stages. A stage starts when the one before it is ready.
func (n *Node) services() [][]*service {
	s3 := seaweedfs.Server{
		Program: toolsDir + "/seaweedfs/bin/weed", Dir: "/var/lib/seaweedfs", Address: S3, Secret: n.Password,
		Ports: [...]int{9333, 9334, 9335, 9336, 9337, 9338, 9339},
	}
	return [][]*service{{
		{
			// Where the kernel lacks nftables' queue, each of the enforcer's tries to load its own rules adds
			// hooks and takes them back, which drops the packets that are queued just then. A table that
			// another process owns makes those tries fail before they do anything.
			name:  "enforcer-table",
			args:  []string{"bash", "-c", "exec nft -i < <(echo 'add table " + enforcerTable + " { flags owner; }'; exec sleep infinity)"},
			ready: func(ctx context.Context) error { return command.Runner{}.Run(ctx, "nft", "list table "+enforcerTable) },
		},
		{
			name:  "etcd",
			env:   rareGC,
			args:  []string{"etcd", "--data-dir=/var/lib/etcd", "--unsafe-no-fsync", "--logger=zap", "--log-level=warn"},
			ready: answers("http://127.0.0.1:2379/health"),
		},
		{
			name:  "containerd",
			env:   rareGC,
			args:  []string{"containerd", "--config=" + etcDir + "/containerd.toml"},
			ready: listens("unix", "/run/nri/nri.sock"),
		},
		{
			name:  ServiceRegistry,
			args:  []string{toolsDir + "/packages/usr/bin/docker-registry", "serve", etcDir + "/registry.yaml"},
			ready: answers("http://" + Registry + "/v2/"),
		},
		{
			name: "private-registry",
			args: []string{toolsDir + "/packages/usr/bin/docker-registry", "serve", etcDir + "/registry.yaml"},
			env: []string{
				"REGISTRY_HTTP_ADDR=" + PrivateRegistry,
				"REGISTRY_STORAGE_FILESYSTEM_ROOTDIRECTORY=/var/lib/private-registry",
				"REGISTRY_AUTH=htpasswd", "REGISTRY_AUTH_HTPASSWD_REALM=private",
				"REGISTRY_AUTH_HTPASSWD_PATH=" + etcDir + "/htpasswd",
			},
			ready: listens("tcp", PrivateRegistry),
		},
		{
			name:  ServiceRedis,
			args:  []string{"redis-server", etcDir + "/redis.conf"},
			ready: listens("tcp", Redis),
		},
	}, {
		{
			name: "kube-apiserver",
			env:  rareGC,
			args: []string{
				"kube-apiserver", "--etcd-servers=http://127.0.0.1:2379", "--advertise-address=" + Address,
				"--service-cluster-ip-range=" + ServiceCIDR + "," + ServiceCIDRV6,
				"--authorization-mode=RBAC", "--allow-privileged",
				"--client-ca-file=" + etcDir + "/ca.crt", "--token-auth-file=" + etcDir + "/tokens.csv",
				"--tls-cert-file=" + etcDir + "/server.crt", "--tls-private-key-file=" + etcDir + "/server.key",
				"--kubelet-client-certificate=" + etcDir + "/admin.crt", "--kubelet-client-key=" + etcDir + "/admin.key",
				"--kubelet-preferred-address-types=InternalIP",
				"--service-account-issuer=https://kubernetes.default.svc.cluster.local",
				"--service-account-key-file=" + etcDir + "/signer.key", "--service-account-signing-key-file=" + etcDir + "/signer.key",
			},
			ready: answers("https://" + apiServer + "/readyz"),
		},
		{name: ServiceS3, args: s3.Args(), env: s3.Env(), stopSignal: seaweedfs.StopSignal, ready: s3.Ready},
		{
			name: ServicePostgres,
			args: []string{
				postgres.Bin + "/postgres", "-D", postgresData, "-h", Address, "-k", "", "-c", "fsync=off", "-c", "max_connections=300",
			},
			user:        nobody,
			stopSignal:  syscall.SIGINT, // on SIGTERM it would wait for its clients to leave
			beforeStart: n.createDatabase,
			ready: func(ctx context.Context) error {
				return command.Runner{}.Run(ctx, postgres.Bin+"/pg_isready", "-h", Address, "-U", "pilotlight")
			},
		},
	}, {
		{
			name: "kube-controller-manager",
			env:  rareGC,
			args: []string{
				"kube-controller-manager", kubeconfig, "--leader-elect=false", "--secure-port=0",
				"--root-ca-file=" + etcDir + "/ca.crt", "--service-account-private-key-file=" + etcDir + "/signer.key",
				"--flex-volume-plugin-dir=/var/lib/kubelet/volume-plugins", "--kube-api-qps=200", "--kube-api-burst=400",
				// The one node gets the whole of both ranges as its spec.podCIDRs.
				"--allocate-node-cidrs", "--cluster-cidr=" + PodCIDR + "," + PodCIDRV6,
				"--node-cidr-mask-size-ipv4=16", "--node-cidr-mask-size-ipv6=64",
			},
		},
		{
			name: "kube-scheduler",
			args: []string{"kube-scheduler", kubeconfig, "--leader-elect=false", "--secure-port=0"},
		},
		{
			name:  "coredns",
			args:  []string{"coredns", "-conf", etcDir + "/Corefile"},
			ready: listens("tcp", dns),
		},
		{
			name:        ServiceEnforcer,
			args:        []string{toolsDir + "/knative/bin/cmd", "--hostname-override=" + nodeName, "--metrics-bind-address=127.0.0.1:9080"},
			env:         []string{"KUBERNETES_SERVICE_HOST=" + Address, "KUBERNETES_SERVICE_PORT=6443"},
			beforeStart: queueNewConnections(true),
			afterStop:   queueNewConnections(false),
			ready:       queueIsRead,
		},
	}, {
		{
			name: "kubelet",
			env:  rareGC,
			args: []string{
				"kubelet", kubeconfig, "--config=" + etcDir + "/kubelet.yaml", "--node-ip=" + Address + "," + AddressV6,
			},
			ready: answers("http://127.0.0.1:10248/healthz"),
		},
		{
			name: "kube-proxy",
			args: []string{
				"kube-proxy", kubeconfig, "--proxy-mode=iptables", "--iptables-min-sync-period=0",
				"--conntrack-max-per-core=0", "--oom-score-adj=0",
			},
			ready: answers("http://127.0.0.1:10256/healthz"),
		},
	}}
}

func (n *Node) createDatabase(ctx context.Context) error {
	if err := os.Chown(filepath.Dir(postgresData), nobody, nobody); err != nil {
		return err
	}
	run := command.Runner{Env: []string{"PGDATA=" + postgresData, "PASSWORD=" + n.Password}}
	id := strconv.Itoa(nobody)
	return run.Run(ctx, "setpriv", "--reuid="+id, "--regid="+id, "--clear-groups", "bash", "-ec", postgres.InitScript)
}

// queueNewConnections sends the pods' new connections to the enforcer, or stops doing so. The enforcer's own
// rules need nftables' queue, which not every kernel has. The mangle table also covers the node's own
// address. The rules outlast a crash of the enforcer, so that only a deliberate stop opens the network.
func queueNewConnections(on bool) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, rule := range []struct{ program, match string }{
			{"iptables", "FORWARD"}, {"iptables", "INPUT -s " + PodCIDR},
			{"ip6tables", "FORWARD"}, {"ip6tables", "INPUT -s " + PodCIDRV6},
		} {
			iptables := func(verb string) error {
				const queue = "-m conntrack --ctstate NEW -j NFQUEUE --queue-num 100"
				args := strings.Fields("--wait -t mangle " + verb + " " + rule.match + " " + queue)
				return command.Runner{}.Run(ctx, rule.program, args...)
			}
			var err error
			switch present := iptables("--check") == nil; {
			case on && !present:
				err = iptables("--append")
			case !on && present:
				err = iptables("--delete")
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
}

// queueIsRead reports whether the enforcer has bound its queue, which it does once its caches are filled.
func queueIsRead(context.Context) error {
	const file = "/proc/net/netfilter/nfnetlink_queue"
	queues, err := os.ReadFile(file)
	if err == nil && len(queues) == 0 {
		return fmt.Errorf("%s lists no queue", file)
	}
	return err
}

func listens(network, address string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}

func answers(url string) func(context.Context) error {
	return func(ctx context.Context) error {
		ca, err := os.ReadFile(etcDir + "/ca.crt")
		if err != nil {
			return err
		}
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(ca)
		client := http.Client{
			Timeout:   5 * time.Second,
			Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true},
		}
		return call(ctx, &client, http.MethodGet, url)
	}
}
