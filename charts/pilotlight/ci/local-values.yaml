# The local stack: two cores, and many small tenants.
serverless:
  enabled: true
instances:
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  # A test can see this rate with five instances.
  rollout: {perMinute: 12, burst: 2}
  # Tests of the caps use these workspaces.
  perWorkspace:
    overrides:
      e2e-one-pod: {maxPods: 1, maxInstances: 2}
      chaos-two-pods: {maxPods: 2}
packages:
  registry: 10.200.0.1:5000
  plainHTTP: true
# A test listens here, on the node. Only requests that bring a sampled traceparent are traced.
tracing:
  endpoint: http://10.200.0.1:4318
  sampleRatio: 0
external:
  enabled: true
  url: http://127.0.0.1:18001
auth:
  # A test runs the provider here, on the node. At other times it is down.
  oidc:
    issuer: http://10.200.0.1:4400
    requiredScopes: [mcp]
    grants:
      - {value: staff, workspaceClaim: teams, denyTools: [env]}
sandboxes:
  pool: {min: 2, max: 4}
  resources:
    requests: {cpu: 5m, memory: 32Mi}
  templates:
    small:
      internet: true
      pool: {max: 0}
      resources:
        limits: {cpu: 500m, memory: 256Mi}
  listener:
    domain: sandboxes.localhost:18002
    publicPorts: true
# Nothing else uses this Knative. The stack's DNS is node-local, and is found without a setting.
knative:
  exclusive: true
  ingressNamespaces: [traefik]
secrets:
  refreshInterval: 3s
manager:
  env:
    PLATFORM_SYNC_INTERVAL: 2s
    # The stack's test host stands for the internet, so its documentation addresses count as public.
    ISOLATION_TEST_INTERNET: "true"
    ISOLATION_CANARY_ADDRESS: internet.test:80
  resources:
    requests: {cpu: 10m}
gateway:
  env:
    MCP_HANG_TIMEOUT: 15s
    # Tests wait for many instances to fall asleep.
    MCP_STREAM_LINGER: 2s
  resources:
    requests: {cpu: 10m}
webhook:
  resources:
    requests: {cpu: 10m}
