# One installation to a namespace. Several namespaces can each have their own.

# Full references, best by digest. `pilotlight images push` and `make images` print them.
images:
  # Serves the API, and runs the chart's hook.
  manager: ""
  # Carries MCP calls.
  gateway: ""
  # Runs `command` instances.
  bridge: ""
  # Isolates tenants' pods, and runs the canary's.
  webhook: ""
  # Runs in every sandbox, beside or around `runtime`. Both are needed only with sandboxes.
  activation: ""
  # What tasks' commands run in. It needs bash or sh. For the root mode chroot, name a digest.
  runtime: ""
  # In place of those two with the provider opensandbox. Name a digest.
  opensandbox: ""
  # Needed only with bundled.postgres.
  postgres: ""
  # Needed only with bundled.redis.
  redis: ""
  # Needed only with bundled.s3.
  s3: ""

# Names of docker-registry Secrets in this namespace. Pilotlight's own pods use
# them, and each workspace's namespace gets copies that are kept fresh. Any
# workspace can therefore run any image that they can pull.
imagePullSecrets: []
# Lets the manager log in to ECR, Artifact Registry and ACR by its pod's cloud identity, as nodes do by theirs.
cloudRegistryLogin: false

# Private CAs for the manager, the gateway and the webhook, which trust them beside the public ones. They are
# in the file /etc/pilotlight/ca/ca.crt, for a database URL's sslrootcert. Give one of the first three.
caBundle:
  # The certificates themselves. Pass a file with --set-file.
  pem: ""
  # Or a ConfigMap of yours that holds them.
  existingConfigMap: ""
  # Or a Secret of yours that holds them.
  existingSecret: ""
  # Their key in that ConfigMap or Secret.
  key: ca.crt

database:
  # postgres://user:password@host:5432/database. See docs/reference/stores.md.
  url: ""
  # A direct connection for LISTEN, if `url` leads to a pool in transaction mode.
  listenURL: ""
  # Or a Secret of yours, with the key DATABASE_URL and, if needed, DATABASE_LISTEN_URL.
  existingSecret: ""

redis:
  # redis://:password@host:6379/0, for the Python API's events. Left empty, there are none.
  url: ""
  # Or a Secret of yours, with the key REDIS_URL.
  existingSecret: ""

# Stores for an evaluation, in place of `database`, `redis` and `sandboxes.s3`. Each is
# one pod on an amd64 node, with a generated password and no backups.
bundled:
  postgres:
    enabled: false
    size: 8Gi
    resources:
      requests: {cpu: 50m, memory: 128Mi}
      limits: {memory: 1Gi}
  redis:
    enabled: false
    size: 1Gi
    resources:
      requests: {cpu: 10m, memory: 32Mi}
      limits: {memory: 256Mi}
  s3:
    enabled: false
    size: 20Gi
    resources:
      requests: {cpu: 50m, memory: 128Mi}
      limits: {memory: 1Gi}
  # Whether each has a volume, which outlives the release. If not, its data ends with its pod.
  # This, the class and the sizes are fixed at the first install.
  persistent: true
  # Left empty, the cluster's default.
  storageClass: ""

auth:
  # 32 bytes or more. Left empty, one is generated, and kept across upgrades.
  gatewaySecret: ""
  # Or a Secret of yours, with the key MCP_GATEWAY_AUTH_SECRET.
  existingSecret: ""
  # The routes that the Python API's older releases may call with no credential: any of instances,
  # mcp, executions and files. Whoever can reach the Service can then use them, and with instances
  # or executions run code, so close it with a NetworkPolicy of your own.
  unauthenticatedRoutes: []
  # Opens all four.
  allowUnauthenticated: false
  # The web pages that may make MCP calls, such as https://app.example. With none, any may.
  # The external listener gives CORS headers to these alone.
  allowedOrigins: []
  # Lets people log in with your OIDC provider. It needs external.url. See docs/teams.md.
  oidc:
    # Exactly as in a token's iss.
    issuer: ""
    # Values of aud that stand for Pilotlight, for a provider that ignores a client's `resource`.
    audiences: []
    # The scopes that a token must have.
    requiredScopes: []
    # The scopes that clients are told to ask for. Left empty, the required ones.
    scopes: []
    # Who gets which role where, such as {value: interns, workspace: eng, role: user, readOnly: true}.
    grants: []

# The secrets that instances refer to.
secrets:
  # Encrypts what `pilotlight secret set` stores: 32 bytes or more. Left empty, one is
  # generated, and kept across upgrades. Back it up with the database.
  workspaceKey: ""
  # Or a Secret of yours, with the key WORKSPACE_SECRETS_KEY.
  workspaceKeySecret: ""
  # Where the Python API keeps its own: database or infisical.
  backend: database
  # The Python API's Fernet key, for the backend `database`.
  encryptionKey: ""
  # The server, project and machine identity, for the backend `infisical`.
  infisical: {url: "", projectID: "", environment: prod, clientID: "", clientSecret: ""}
  # Or a Secret of yours, with SECRET_MANAGER_ENCRYPTION_KEY, INFISICAL_CLIENT_SECRET or INFISICAL_TOKEN.
  existingSecret: ""
  # How soon a rotated secret rolls its instances.
  refreshInterval: 60s

serverless:
  # Whether a new instance that asks for no mode scales to zero. Existing instances keep theirs.
  enabled: false
  # 6s to 2h. It applies while `enabled` is true; otherwise 10m does.
  idleTimeout: 10m

instances:
  # How many may hold a pod at once. Sleeping and url instances do not count.
  maxPods: 50
  # If enforced, only these run: each image repository, followed by its arguments if it
  # gets any, and each whole command line. An entry cannot hold a comma.
  allowed: {enforced: false, images: [], commands: []}
  # Starts each new Knative Service's name.
  namePrefix: ""
  # The value of app.kubernetes.io/managed-by.
  managedBy: pilotlight
  # How long a server may take to start before that counts as a failure.
  startupTimeout: 120s
  # The longest call. Above 10m, raise Knative's max-revision-timeout-seconds too.
  callTimeout: 10m
  # Defaults. A spec's own resources win.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "1", memory: 512Mi}
  # labels, annotations, nodeSelector, tolerations, affinity and priorityClassName of their
  # pods. Each of the last four needs its kubernetes.podspec-* flag in Knative's config-features.
  pod: {}
  # How fast an upgrade or a rotated secret may give instances new Revisions, each of which starts a pod.
  rollout: {perMinute: 30, burst: 5}
  # Which sleeping instances give up their Knative objects until their next call. See docs/hibernation.md.
  hibernation:
    # The budget of Knative Services; 0 is none. Left empty it is the manager's default, or 0 in an
    # installation that began with a release that had no hibernation.
    maxServices: ""
    # How long an instance may be unused, such as 12h or 7d. Left empty, any time.
    after: ""
  # Caps for each workspace; 0 is none. `overrides` replaces them for some, as in {acme: {maxPods: 20}}.
  perWorkspace: {maxPods: 0, maxInstances: 0, overrides: {}}

# Installs an npx or uvx server's package once, into an image, instead of at every wake.
packages:
  # host[:port][/prefix]. Images go to <registry>/pilotlight-packages. Left empty, this is off.
  registry: ""
  # A docker-registry Secret in this namespace that may push there. No workspace gets
  # a copy; nodes pull with `imagePullSecrets`.
  pushSecret: ""
  # Whether that registry has no TLS.
  plainHTTP: false
  # How many packages are installed at once.
  concurrency: 4
  # The longest install, with its push.
  timeout: 5m
  # The largest installed package, uncompressed.
  maxSize: 1Gi

# The volumes of instances that ask for one. See docs/instances.md.
volumes:
  # Left empty, the cluster's default. It must support the access mode ReadWriteOncePod.
  storageClass: ""
  # The size of a new volume, unless its spec has one.
  defaultSize: 1Gi
  # Each workspace's quota, which counts the volumes that are left behind too. With maxCount 0 no new one is made.
  perWorkspace: {maxSize: 20Gi, maxCount: 20}

sandboxes:
  # Whether tasks can run. They need an S3 store.
  enabled: true
  # kubernetes or opensandbox.
  provider: kubernetes
  # image: pods run the runtime image. chroot: generic pods unpack it, which needs
  # the level user-namespace or sandboxed.
  rootMode: image
  # Where the manager reaches a sandbox, on the pod's address. A task can still use it on 127.0.0.1.
  activationPort: 8080
  # Warm pods. The pool grows with demand, from min to max; max 0 turns it off.
  pool: {min: 2, max: 20}
  # How long a task keeps its pod after its last request.
  idleTTL: 15m
  # How long a request keeps its pod without a heartbeat, as after a manager's crash.
  leaseTTL: 2h
  # How long a pod that is due for release is kept while its files cannot be saved, as when S3 is away.
  saveTimeout: 1h
  # The time for saving a pod that is evicted. A node's drain waits for the save, and at most this long.
  terminationGrace: 5m
  # How long after its last use a task's files, outputs, artifacts and records are erased, such as 30d. Empty keeps them.
  retention: ""
  # The most that one workspace may have at a time.
  perWorkspace: {sandboxes: 20, queuedExecutions: 200}
  # The size of a sandbox, unless its template has another.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {cpu: "1", memory: 1Gi}
  # labels, annotations, nodeSelector, tolerations, affinity and priorityClassName of sandbox pods.
  pod: {}
  # What a task may choose by name, beside `base`, which is images.runtime with the values above. Each takes
  # image, resources, internet and pool, such as `web: {image: node:22, internet: true}`. See docs/sandboxes.md.
  templates: {}
  # The longest timeout that E2B's SDK may give a sandbox.
  maxTimeout: 24h
  # The Service `pilotlight-sandboxes`, port 8002, by which E2B's SDK reaches processes, files and ports.
  # See docs/install.md.
  listener:
    # false removes the listener, as for a sidecar that needs its port.
    enabled: true
    # PORT-ID.DOMAIN leads to a sandbox's port. It must not hold the host of external.url or publicURL.
    domain: ""
    # Whether a sandbox's creator may open its ports to callers without its token.
    publicPorts: false
    service: {type: ClusterIP, annotations: {}}
    # NetworkPolicy peers, such as your proxy's namespace. With any, only they reach the listener, only the gateway
    # reaches the manager's API, and its metrics stay open to all. Left empty, the chart makes no policy for it.
    allowFrom: []
    # Each of these serves *.DOMAIN, and so needs a wildcard certificate. They take what those of `external` do.
    ingress: {enabled: false, className: "", tlsSecret: "", annotations: {}}
    httpRoute: {enabled: false, parentRefs: [], annotations: {}}
  # true also writes each task's files into the Python API's manifest, for callers that read them there. Left
  # empty it is false, except in an installation that began with the first release. See docs/task-files.md.
  publish: ""
  auth:
    # 32 bytes or more each. Those left empty are generated, and kept across upgrades.
    controlSecret: ""
    fileSecret: ""
    inspectionSecret: ""
    cleanupSecret: ""
    # Or a Secret of yours, with the four SANDBOX_*_AUTH_SECRET keys.
    existingSecret: ""
    # Signs the pods' tokens, and is generated in the same way. A change replaces every sandbox.
    podTokenSecret: ""
    # Or a Secret of yours, with the key SANDBOX_POD_TOKEN_SECRET.
    existingPodTokenSecret: ""
  s3:
    # Required, unless S3 is bundled. Bucket and prefix must equal the Python API's.
    bucket: ""
    prefix: ""
    # Left empty, AWS_REGION or the bucket's own.
    region: ""
    # http(s)://host[:port]. Left empty, Amazon's. It must support conditional writes.
    endpoint: ""
    # Whether the bucket goes in the URL's path rather than its host. Set false for Amazon S3.
    forcePathStyle: true
    # Left empty, the manager uses its pod's cloud identity: see manager.serviceAccountAnnotations.
    accessKeyID: ""
    secretAccessKey: ""
    # Or a Secret of yours, with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
    existingSecret: ""
  # For the provider opensandbox. See docs/reference/opensandbox.md.
  opensandbox:
    url: ""
    apiKey: ""
    # Or a Secret of yours, with the key SANDBOX_OPENSANDBOX_API_KEY.
    existingSecret: ""
    # gvisor, or container-dev, which also needs allowWeakIsolation.
    isolation: gvisor
    allowWeakIsolation: false
    # provider, or host-public, which also needs isolation.sandboxes.internet.
    egressMode: host-public
    # Each ip:port that a sandbox must fail to reach.
    closedAddresses: []
    # Whether sandboxes are reached through the server, and not at the endpoints that it names.
    useServerProxy: true
    # Asks for OpenSandbox's secureAccess, which only its ingress gateway on Kubernetes offers.
    secureAccess: true
    # Allows plain HTTP, or no key.
    allowInsecure: false

# See docs/security.md. A level is container, user-namespace or sandboxed; the last needs a runtimeClass.
isolation:
  instances: {level: container, runtimeClass: "", internet: true, ephemeralStorage: 4Gi}
  sandboxes: {level: container, runtimeClass: "", internet: false, ephemeralStorage: 10Gi}
  # How often a live test proves that the cluster enforces NetworkPolicies.
  canaryInterval: 5m
  # A host:port outside the cluster, which that test must reach wherever tenants have the internet.
  canaryAddress: ""
  # For development only: run tenants even if it does not. Every attestation then says so.
  allowUnenforced: false
  # Further DNS servers. kube-system's pods and the manager's own name servers are open already.
  dnsCIDRs: []
  # Further public ranges to close. Those of the cluster's nodes, pods, Services and API server are found.
  clusterCIDRs: []

knative:
  # Where Knative's activator and autoscaler run.
  namespace: knative-serving
  # Where the networking layer's pods run. A namespace that the cluster lacks is passed over.
  ingressNamespaces: [kourier-system, istio-system, contour-internal, traefik]
  # How the gateway reaches a workload: `revision`, at each Revision's own Service, or `route`, through the ingress.
  # Left empty it is `revision`, or `route` in an installation that began with a release that had no choice.
  callPath: ""
  # Closes Knative's ingress and activator to all but the gateway and Knative itself.
  # Only for a Knative that nothing else uses.
  exclusive: false

# Package registries for tenants, in place of the public ones. List a private one in egress.allow too.
mirrors:
  npm: ""
  pypi: ""

egress:
  # Private addresses that tenants may reach: CIDRs, addresses or host names, each
  # with an optional :port or :from-to. List private registries and mirrors here.
  allow: []

# The base of the `url` in API answers, if callers come from outside the cluster.
publicURL: ""

# The Service `pilotlight`, port 8000, which takes every credential. Keep it inside the cluster.
service:
  type: ClusterIP
  annotations: {}

# The Service `pilotlight-external`, port 8001, which takes only keys, logins' tokens and token URLs.
# See docs/install.md.
external:
  # An Ingress or an HTTPRoute turns it on too.
  enabled: false
  # Where clients reach it, such as https://mcp.example.com. Left empty, publicURL.
  url: ""
  service: {type: ClusterIP, annotations: {}}
  # Each of these serves the host of `url`, which must be https.
  ingress:
    enabled: false
    className: ""
    # A TLS Secret in this namespace. Left empty, the controller chooses the certificate.
    tlsSecret: ""
    annotations: {}
  httpRoute:
    enabled: false
    # The HTTPS listener of your Gateway, such as {name: public, namespace: infra, sectionName: https}.
    parentRefs: []
    annotations: {}

log:
  # DEBUG, INFO, WARN or ERROR.
  level: INFO
  # json or text.
  format: json

# See docs/observability.md. Every pod serves /metrics on its port 9090, which no Service exposes.
metrics:
  # For the Prometheus Operator. `labels` are those by which your Prometheus selects the object.
  podMonitor: {enabled: false, labels: {}}
  alerts: {enabled: false, labels: {}}
  # A ConfigMap for Grafana's sidecar.
  dashboard: {enabled: false, labels: {grafana_dashboard: "1"}, annotations: {}}

tracing:
  # An OTLP/HTTP collector, such as http://otel-collector.monitoring:4318. Left empty, nothing is traced.
  endpoint: ""
  # The share of requests that start a trace, from 0 to 1. A caller's traceparent decides for its own.
  sampleRatio: 0.01
  # A Secret of yours with the key OTEL_EXPORTER_OTLP_HEADERS, if the collector wants a credential.
  existingSecret: ""

# How long requests may take to finish when a manager or a gateway stops. It exits as soon as they have.
drainSeconds: 1860
# How long the pod of a stopped instance may take to end.
shutdownSeconds: 30

# Serves the API, reconciles instances and runs sandboxes. The gateway and the webhook take the same keys.
manager:
  # Its disruption budget lets one go at a time.
  replicas: 2
  # No CPU limit, since throttling would slow every call.
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 512Mi}
  # Further settings, by name. They win over the values above. See docs/reference/settings.md.
  env: {}
  # The same as a container's env entries, so with valueFrom. One replaces any other entry of its name.
  extraEnv: []
  # Sidecars, such as a database proxy. Each starts before the program, which waits for its
  # startupProbe if it has one, and stops after the program has drained. They run as uid 65532, and
  # ports 8000, 8001, 8002, 8443 and 9090 are taken. A store's proxy goes in both the manager and the gateway.
  extraContainers: []
  # Further volumes. The names `tmp` and `ca-bundle` are taken.
  extraVolumes: []
  # Where the program's own container mounts them.
  extraVolumeMounts: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  # Left empty, replicas prefer different nodes. One without a labelSelector counts this program's pods.
  topologySpreadConstraints: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}

# Carries MCP calls, and passes the rest to the manager. Its keys mean what the manager's do.
gateway:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}
  env: {}
  extraEnv: []
  extraContainers: []
  extraVolumes: []
  extraVolumeMounts: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}

# Isolates tenants' pods. While none is ready, no tenant's pod can start. Its keys mean what the manager's do.
webhook:
  replicas: 2
  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 256Mi}
  env: {}
  extraEnv: []
  extraContainers: []
  extraVolumes: []
  extraVolumeMounts: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
  priorityClassName: ""
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
