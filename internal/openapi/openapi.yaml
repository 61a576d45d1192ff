openapi: 3.0.3
info:
  title: Pilotlight
  version: 0.1.0
  description: >
    Runs MCP servers and tasks' commands on Kubernetes. docs/reference/instance-fields.md has the details of an
    instance's spec, and docs/reference/executions.md those of executions.
    Any request whose body comes too slowly gets 408 request_timeout,
    and any that needs Postgres while that is away gets 503 database_unavailable, with Retry-After.
    A member is a workspace's key or a login; docs/reference/routes.md says which role each route needs. A member of one
    workspace may leave out workspace_id everywhere. To a member, another workspace's things do not exist (404).
security: [{gatewaySecret: []}, {member: []}]

paths:
  /health:
    get:
      summary: The manager's own health
      security: []
      responses:
        "200": {$ref: "#/components/responses/ManagerHealth"}
        "503": {$ref: "#/components/responses/ManagerHealth"}
        "401": &error {$ref: "#/components/responses/Error"} # A key or a login that is not valid gets it on any route.
        5XX: *error
  /health/stores:
    get:
      summary: Whether each store does what the manager needs of it
      security: &operator [{gatewaySecret: []}]
      responses:
        "200":
          description: One item for each store in use. error is absent if it works. fix comes with an error or a warning whose cause is known.
          content:
            application/json:
              schema:
                type: object
                required: [stores]
                properties:
                  stores:
                    type: array
                    items: {type: object, required: [name], properties: {name: {type: string, enum: [postgres, redis, s3, registry]}, error: {type: string}, warning: {type: string}, fix: {type: string}}}
        "401": *error
        "403": *error
        5XX: *error
  /installation:
    get:
      summary: Which release's defaults this installation began with
      security: *operator
      responses:
        "200":
          description: Levels, which rise with each release that changes a default. Older defaults apply while began is lower.
          content:
            application/json:
              schema: {type: object, required: [began, current], properties: {began: {type: integer}, current: {type: integer}}}
        "401": *error
        "403": *error
        5XX: *error
  /livez:
    get:
      summary: Whether the gateway's process serves
      security: []
      responses:
        "200": {description: It does.}
  /readyz:
    get:
      summary: Whether new workloads can be isolated, and if not, why
      security: []
      responses:
        "200": {description: They can.}
        "401": *error
        5XX: {description: They cannot.}
  /openapi.yaml:
    get:
      summary: This document
      security: []
      responses:
        "200": {description: The document.}
        "401": *error
  /whoami:
    get:
      summary: Who the caller is, and what it may do in which workspace
      responses:
        "200":
          description: The operator has no grants, and may do everything.
          content:
            application/json:
              schema:
                type: object
                required: [kind, id, name, grants]
                properties:
                  kind: {type: string, enum: [operator, key, login]}
                  id: {type: string}
                  name: {type: string}
                  calls_per_minute: {type: integer}
                  grants: {type: array, items: {$ref: "#/components/schemas/Grant"}}
        4XX: *error
        5XX: *error
  /.well-known/oauth-protected-resource:
    get: &resourceMetadata
      summary: Where to log in (RFC 9728)
      security: []
      responses:
        "200":
          description: The resource, and its provider.
          content:
            application/json:
              schema:
                type: object
                required: [resource, authorization_servers]
                properties: {resource: {type: string}, authorization_servers: {type: array, items: {type: string}}}
        "404": {description: The deployment has no OIDC provider.}
  /.well-known/oauth-protected-resource/{path}:
    parameters: [{name: path, in: path, required: true, description: "An MCP endpoint's path, slashes included.", schema: {type: string}}]
    get: *resourceMetadata

  /mcp/{id}/mcp:
    parameters: [{$ref: "#/components/parameters/id"}]
    post: &call
      summary: MCP over Streamable HTTP. A POST starts an instance that has no workload.
      security: [{gatewayHeader: []}, {member: []}]
      responses: &callResponses
        "401": {description: The credential is missing or wrong.}
        "403": {description: "The caller may not do that, or a url instance leads to a private address."}
        "409": {description: The Python API calls this url instance itself.}
        "413": {description: The body is over 32 MiB.}
        "429": {description: The instance or the key is at a limit.}
        "502": {description: "No instance has this id, or the server did not answer."}
        "503":
          description: The call was not forwarded.
          headers:
            X-AgentArea-MCP-Start-Failure: {description: Why the start failed., schema: {type: string}}
            Retry-After: {schema: {type: integer}}
        default: {description: MCP's own answer.}
    get: *call
    delete: *call
  /mcp/{id}/t/{token}/mcp:
    parameters:
      - $ref: "#/components/parameters/id"
      - {name: token, in: path, required: true, schema: {type: string}}
    post: &tokenCall
      summary: MCP at an instance's internal_url, whose token stands in for the secret
      security: []
      responses: *callResponses
    get: *tokenCall
    delete: *tokenCall
  /mcp/{name}:
    parameters: [{name: name, in: path, required: true, description: "A slug, or for a stop an id.", schema: {type: string}}]
    post: *call
    get: *call
    delete:
      summary: With an id, stops the workload until the next call. With a slug, ends an MCP session.
      security: [{gatewayHeader: []}, {member: []}]
      responses:
        "204": {description: "Stopped, or nothing was running."}
        "404": {description: No such instance.}
        "409": {description: A call is in flight.}
        "502": {description: The workload could not be stopped.}
        default: {description: MCP's own answer.}
  /workspaces/{id}/mcp:
    parameters:
      - {name: id, in: path, required: true, description: "The workspace's id, escaped as one segment.", schema: {type: string}}
      - {name: tools, in: query, description: "With search, only two tools are offered: to search and to call.", schema: {type: string}}
    post: &workspaceCall
      summary: MCP over Streamable HTTP, for all of a workspace's instances that the caller may use
      security: [{gatewayHeader: []}, {member: []}]
      responses:
        "401": {description: The credential is missing or wrong.}
        "404": {description: "The caller has no such workspace, or no such session."}
        default: {description: MCP's own answer.}
    get: *workspaceCall
    delete: *workspaceCall
  /packages/import:
    post:
      summary: Declined with 422. A command instance runs as it is.
      security: [{gatewayHeader: []}]
      responses: {"401": *error, "403": *error, "422": *error}

  /instances:
    get:
      summary: List instances
      parameters:
        - &ofWorkspace {name: workspace_id, in: query, schema: {type: string}}
        - &inPhase {name: phase, in: query, description: "One, or several between commas.", schema: {type: string}}
        - &named {name: name, in: query, description: "A slug, or an id or a name in any case.", schema: {type: string}}
        - &pageLimit {name: limit, in: query, description: Without it all are sent., schema: {type: integer, minimum: 1, maximum: 1000}}
        - &pageCursor {name: cursor, in: query, description: The next_cursor of the page before., schema: {type: string}}
      responses:
        "200":
          description: Those that are chosen, oldest first. total counts those in this answer.
          content:
            application/json:
              schema:
                type: object
                required: [instances, total]
                properties:
                  instances: &instances {type: array, items: {$ref: "#/components/schemas/Instance"}}
                  total: &integer {type: integer}
                  next_cursor: &nextCursor {type: string, description: It is there if the limit has left some out.}
        "400": *error
        "401": *error
        "403": *error
        "404": *error
        5XX: *error
    post:
      summary: Create an instance. A repeat is harmless.
      requestBody: {$ref: "#/components/requestBodies/Create"}
      responses:
        "201": &instance {$ref: "#/components/responses/Instance"}
        "400": *error
        "401": *error
        "403": *error
        "404": *error
        "409": *error
        "413": *error
        "429": *error
        5XX: *error
  /instances/validate:
    post: &validate
      summary: Check a create request, and create nothing
      requestBody: {$ref: "#/components/requestBodies/Create"}
      responses:
        "200":
          description: Every error and warning.
          content:
            application/json:
              schema:
                type: object
                required: [valid, errors, warnings, image_exists, can_pull, estimated_size, timestamp]
                properties:
                  valid: &boolean {type: boolean}
                  errors: &texts {type: array, items: {type: string}}
                  warnings: *texts
                  image_exists: *boolean
                  can_pull: *boolean
                  estimated_size: &text {type: string}
                  timestamp: &time {type: string, format: date-time}
        "400": *error
        "401": *error
        "403": *error
        "404": *error
        "413": *error
        5XX: *error
  /instances/reservation:
    get:
      summary: What a spec without resources reserves
      responses:
        "200":
          description: The default requests.
          content:
            application/json:
              schema: {type: object, required: [cpu_millicores, memory_bytes], properties: {cpu_millicores: *integer, memory_bytes: *integer}}
        "401": *error
        "403": *error
  /instances/health:
    get:
      summary: The health of all instances, or of one
      parameters: [{name: instance_id, in: query, schema: *text}, *ofWorkspace, *inPhase, *named, *pageLimit, *pageCursor]
      responses:
        "200":
          description: A list, unless instance_id is given.
          content:
            application/json:
              schema: {oneOf: [{$ref: "#/components/schemas/HealthList"}, {$ref: "#/components/schemas/Health"}]}
        "400": *error
        "401": *error
        "403": *error
        "404": *error
        5XX: *error
  /instances/{id}:
    parameters: &id [{$ref: "#/components/parameters/id"}]
    get:
      summary: Read an instance
      responses: {"200": *instance, "401": *error, "403": *error, "404": *error, 5XX: *error}
    put:
      summary: Change an instance's spec, name or mode at once. Calls wait for the new spec, and fail if it does
      requestBody: &update
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Spec"
                - {type: object, properties: {name: *text, json_spec: {$ref: "#/components/schemas/Spec"}}}
      responses: {"200": &done {$ref: "#/components/responses/Done"}, "400": *error, "401": *error, "403": *error, "404": *error, "409": *error, "413": *error, 5XX: *error}
    patch:
      summary: Change only what is named, and pick up a moved tag. The old version serves until the new one is ready
      description: >
        Variables and headers are laid over the present ones, and null removes one. A json_spec replaces the whole
        spec. An unknown or empty field is refused.
      parameters: &wait
        - {name: wait, in: query, description: "How long to wait for the start, from 0 to 10m. The default is 50s.", schema: *text}
      requestBody: *update
      responses: &changed
        "200": &outcome {$ref: "#/components/responses/Outcome"}
        "202": *outcome # The new version is still starting.
        "400": *error
        "401": *error
        "403": *error
        "404": *error
        "409": *error # instance_conflict, volume_refused
        "413": *error
        "422": *error # update_failed, with the cause
        5XX: *error
    delete:
      summary: Delete an instance, and keep its volume. A repeat is harmless, and gives a member 404.
      responses: {"200": *done, "401": *error, "403": *error, "404": *error, 5XX: *error}
  /instances/{id}/rollback:
    parameters: *id
    post:
      summary: Bring an earlier version back, with today's secrets and volume, or cancel an update that is starting
      parameters: *wait
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties: {version: {type: integer, description: The default is the last other one that served.}}
      responses: *changed
  /instances/{id}/restart:
    parameters: *id
    post:
      summary: Replace the pod with one of the same image or package, as safely as a PATCH
      parameters: *wait
      responses: *changed
  /instances/{id}/history:
    parameters: *id
    get:
      summary: The instance's versions, oldest first
      responses:
        "200":
          description: The last ten, and the last ten that served.
          content:
            application/json:
              schema:
                type: object
                required: [instance_id, versions]
                properties: {instance_id: *text, versions: {type: array, items: {$ref: "#/components/schemas/Version"}}}
        "401": *error
        "403": *error
        "404": *error
        5XX: *error
  /instances/{id}/spec:
    parameters: *id
    get:
      summary: What serves the instance's calls. It wakes nothing
      responses:
        "200": {description: No credential is shown., content: {application/json: {schema: {$ref: "#/components/schemas/Serving"}}}}
        "401": *error
        "403": *error
        "404": *error
        "409": *error
        5XX: *error
  /instances/{id}/start:
    parameters: *id
    post:
      summary: Start a stopped instance, or one that has only a row in the Python API's tables
      responses: {"200": *instance, "400": *error, "401": *error, "403": *error, "404": *error, "409": *error, "429": *error, 5XX: *error}
  /instances/{id}/stop:
    parameters: *id
    post:
      summary: Remove the workload until the next call, even with calls in flight
      responses: {"200": *done, "401": *error, "403": *error, "404": *error, 5XX: *error}
  /instances/{id}/hibernate:
    parameters: *id
    post:
      summary: Remove the cluster objects until a call needs the server. 409 says what keeps the instance from that
      responses: {"200": *instance, 4XX: *error, 5XX: *error}
  /instances/{id}/rotate-token:
    parameters: *id
    post:
      summary: Replace the token in internal_url. The old one stops working, and its streams end
      responses: {"200": *instance, 4XX: *error, 5XX: *error}
  /instances/{id}/logs:
    parameters: *id
    get:
      summary: The server's output, with secrets masked. It wakes nothing
      parameters:
        - {name: tail, in: query, description: "A number of lines, or all. The default is 100, or with since all.", schema: *text}
        - &since {name: since, in: query, description: "How long ago, such as 10m or 7d; a date in UTC; or an RFC 3339 time.", schema: *text}
        - {name: timestamps, in: query, description: Put each line's time before it., schema: *boolean}
      responses:
        "200":
          description: stderr is from the last start that failed, current from the newest pod, and previous from the last that is gone.
          content:
            application/json:
              schema:
                type: object
                required: [instance_id, error, stderr]
                properties:
                  instance_id: *text
                  error: *text
                  stderr: *text
                  current: &output
                    type: object
                    required: [pod, revision, output]
                    properties: {pod: *text, revision: *text, ended_at: *time, exit: *text, output: *text, truncated: *boolean}
                  previous: *output
        "400": *error
        "401": *error
        "403": *error
        "404": *error
        5XX: *error
  /instances/{id}/tools:
    parameters: *id
    get:
      summary: The recorded catalog, which wakes nothing
      responses:
        "200":
          description: The lists hold MCP's own objects.
          content:
            application/json:
              schema:
                type: object
                required: [state, tools, prompts, resource_templates]
                properties:
                  state: {type: string, enum: [recorded, pending, failed, disabled]}
                  revision: *text
                  recorded_at: *time
                  error: *text
                  protocol_version: *text
                  server_info: &object {type: object}
                  capabilities: *object
                  instructions: *text
                  tools: &objects {type: array, items: {type: object}}
                  prompts: *objects
                  resource_templates: *objects
        "401": *error
        "403": *error
        "404": *error
        5XX: *error
  /instances/{id}/health:
    parameters: *id
    get:
      summary: An instance's health, with 503 if it is unhealthy. A sleeping one is healthy, and stays asleep.
      responses:
        "200": &health {$ref: "#/components/responses/Health"}
        "503":
          description: Its health, or an error while Postgres is away.
          content:
            application/json:
              schema: {anyOf: [$ref: "#/components/schemas/Health", $ref: "#/components/schemas/Error"]}
        "401": *error
        "403": *error
        "404": *error
        5XX: *error
    post: &healthAlways200
      summary: An instance's health, with 200 either way
      responses: {"200": *health, "401": *error, "403": *error, "404": *error, 5XX: *error}
  /instances/{id}/health/detailed:
    parameters: *id
    get: *healthAlways200

  /containers:
    get:
      summary: List the instances that have a workload
      security: *operator
      parameters: [*ofWorkspace, *inPhase, *named, *pageLimit, *pageCursor]
      responses:
        "200":
          description: All but url instances.
          content:
            application/json:
              schema: {type: object, required: [containers, total], properties: {containers: *instances, total: *integer, next_cursor: *nextCursor}}
        "400": *error
        "401": *error
        "403": *error
        5XX: *error
  /containers/validate:
    post: {<<: *validate, security: *operator}
  /containers/health:
    get:
      summary: The health of the instances that have a workload
      security: *operator
      parameters: [{name: service, in: query, schema: *text}, *ofWorkspace, *inPhase, *named, *pageLimit, *pageCursor]
      responses:
        "200":
          description: All, or the one asked for.
          content: {application/json: {schema: {$ref: "#/components/schemas/HealthList"}}}
        "400": *error
        "401": *error
        "403": *error
        "404": *error
        5XX: *error
  /containers/{service}:
    parameters: &service [{name: service, in: path, required: true, description: A service name or an id., schema: *text}]
    get:
      summary: Read an instance by its service name
      security: *operator
      responses: {"200": *instance, "401": *error, "403": *error, "404": *error, 5XX: *error}
  /containers/{service}/health:
    parameters: *service
    get:
      summary: The health of the instance with that service name, with 503 if it is unhealthy
      security: *operator
      responses:
        "200":
          description: The health and the instance.
          content:
            application/json:
              schema: &containerHealth
                type: object
                required: [service, status, healthy, health, timestamp, container]
                properties:
                  service: *text
                  status: &status {$ref: "#/components/schemas/Status"}
                  healthy: *boolean
                  health: {$ref: "#/components/schemas/Health"}
                  timestamp: *time
                  container: {$ref: "#/components/schemas/Instance"}
        "503":
          description: The same, or an error while Postgres is away.
          content: {application/json: {schema: {anyOf: [*containerHealth, $ref: "#/components/schemas/Error"]}}}
        "401": *error
        "403": *error
        "404": *error
        5XX: *error
  /monitoring/status:
    get:
      summary: Count instances by health
      security: *operator
      responses: {"200": &counts {$ref: "#/components/responses/Counts"}, "401": *error, "403": *error, 5XX: *error}
  /monitoring/health-summary:
    get:
      summary: Count instances by health, with the further fields running_* and error_*
      security: *operator
      responses: {"200": *counts, "401": *error, "403": *error, 5XX: *error}
  /secrets:
    get:
      summary: The secrets that Pilotlight keeps, without their values
      parameters: [&ofWorkspace {name: workspace_id, in: query, description: "Without it, all workspaces'.", schema: *text}]
      responses:
        "200":
          description: By workspace and name. used_by has the names of the instances that refer to one.
          content:
            application/json:
              schema:
                type: object
                required: [secrets, total]
                properties:
                  total: *integer
                  secrets:
                    type: array
                    items: &storedSecret
                      type: object
                      required: [name, workspace_id, created_at, updated_at, used_by]
                      properties: {name: *text, workspace_id: *text, created_at: *time, updated_at: *time, used_by: *texts, warnings: *texts}
        "400": *error
        "401": *error
        "403": *error
        "404": *error
        5XX: *error
  /secrets/{name}:
    parameters:
      - {name: name, in: path, required: true, schema: {type: string, pattern: "^[A-Za-z0-9_][A-Za-z0-9._-]{0,254}$"}}
      - {name: workspace_id, in: query, required: true, schema: *text}
    put:
      summary: Create or rotate a secret
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [value], additionalProperties: false, properties: {value: {type: string, minLength: 1, writeOnly: true}}}
      responses:
        "200": {description: It is stored., content: {application/json: {schema: *storedSecret}}}
        4XX: *error # 409 is too_many_secrets or secrets_key_missing
        5XX: *error
    delete:
      summary: Delete a secret
      parameters: [{name: force, in: query, description: Delete it even if instances use it., schema: *boolean}]
      responses:
        "200":
          description: deleted is false if there was no such secret.
          content: {application/json: {schema: {type: object, required: [deleted], properties: {deleted: *boolean}}}}
        4XX: *error # 409 is secret_in_use
        5XX: *error
  /keys:
    get:
      summary: A workspace's keys, without their values
      parameters: [*ofWorkspace]
      responses:
        "200":
          description: Revoked and expired ones too.
          content:
            application/json:
              schema: {type: object, required: [keys], properties: {keys: {type: array, items: {$ref: "#/components/schemas/Key"}}}}
        4XX: *error
        5XX: *error
    post:
      summary: Create a key. Only this answer has its value
      requestBody:
        required: true
        content:
          application/json:
            schema:
              allOf:
                - $ref: "#/components/schemas/Rules"
                - type: object
                  required: [name]
                  properties:
                    workspace_id: *text
                    name: *text
                    role: &role {type: string, enum: [viewer, user, admin]}
                    calls_per_minute: *integer
                    expires: {type: string, description: "Such as 30d or 12h; a date in UTC; or an RFC 3339 time."}
      responses:
        "201": &key {description: The key., content: {application/json: {schema: {$ref: "#/components/schemas/Key"}}}}
        4XX: *error
        5XX: *error
  /keys/{name}:
    parameters: [{name: name, in: path, required: true, schema: *text}, {name: workspace_id, in: query, schema: *text}]
    delete:
      summary: Revoke a key, and end its open streams
      responses: {"200": *key, 4XX: *error, 5XX: *error}
  /usage:
    get:
      summary: Calls, wakes and time, by workspace and instance. docs/reference/audit-and-usage.md says what counts
      parameters:
        - *since
        - {name: until, in: query, description: "Like since. The default period is the 30 days until now.", schema: *text}
        - *ofWorkspace
        - {name: instance_id, in: query, schema: *text}
        - {name: group_by, in: query, description: "With key, each workspace also has keys.", schema: *text}
      responses:
        "200":
          description: since and until are those that were counted, after widening the period to whole hours.
          content:
            application/json:
              schema:
                type: object
                required: [since, until, workspaces]
                properties:
                  since: *time
                  until: *time
                  workspaces:
                    type: array
                    items:
                      allOf:
                        - &amounts
                          type: object
                          required: [calls, errors, wakes, awake_seconds, asleep_seconds]
                          properties:
                            calls: *integer
                            errors: *integer
                            last_call_at: *time
                            wakes: *integer
                            awake_seconds: *integer
                            asleep_seconds: *integer
                        - type: object
                          required: [workspace_id, sandboxes, sandbox_seconds, instances]
                          properties:
                            workspace_id: *text
                            sandboxes: *integer
                            sandbox_seconds: *integer
                            keys:
                              type: array
                              items:
                                type: object
                                required: [kind, id, name, calls, errors]
                                properties: {kind: *text, id: *text, name: *text, calls: *integer, errors: *integer, last_call_at: *time}
                            instances:
                              type: array
                              items:
                                allOf:
                                  - *amounts
                                  - {type: object, required: [id, name, deleted], properties: {id: *text, name: *text, deleted: *boolean}}
        "400": *error
        "401": *error
        "403": *error
        "404": *error
        5XX: *error
  /volumes:
    get:
      summary: List instances' volumes, and those that are left behind
      parameters: [{name: workspace_id, in: query, schema: *text}]
      responses:
        "200":
          description: The volumes, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [volumes, total]
                properties:
                  total: *integer
                  volumes:
                    type: array
                    items:
                      type: object
                      required: [workspace_id, instance_id, instance_name, size_bytes, phase, left_behind]
                      properties:
                        workspace_id: *text
                        instance_id: *text
                        instance_name: *text
                        size_bytes: *integer
                        phase: {type: string, enum: [pending, bound, lost, deleting]}
                        left_behind: *boolean
                        storage_class: *text
                        namespace: *text
                        claim: *text
                        created_at: *time
        "400": *error
        "401": *error
        "403": *error
        "404": *error
        5XX: *error
  /volumes/{id}:
    parameters: *id
    delete:
      summary: Erase the volume that the instance of this id has left behind
      parameters: [{name: workspace_id, in: query, required: true, schema: *text}]
      responses:
        "200": {$ref: "#/components/responses/Done"}
        "400": *error
        "401": *error
        "403": *error
        "404": *error
        "409": *error # volume_in_use
        5XX: *error
  /workspaces/{id}:
    parameters: *id
    delete:
      summary: Remove a workspace's instances, namespace and sandboxes. Its volumes, with their namespace, and its files in S3 stay, unless it is purged.
      security: *operator
      parameters:
        - &purge {name: purge, in: query, description: "Also erase the files, outputs, artifacts and records.", schema: *boolean}
      responses:
        "200":
          description: The removal is under way, and needs nothing further.
          content:
            application/json:
              schema: {type: object, required: [message, workspace_id], properties: {message: *text, workspace_id: *text, warnings: *texts}}
        "400": *error
        "401": *error
        "403": *error
        "409": *error # unsaved_files
        5XX: *error

  /sandbox/executions:
    post:
      summary: Queue a command in a task's sandbox
      security: &signed [{executionToken: []}, {member: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [workspace_id, task_id, command]
              properties:
                workspace_id: *text
                task_id: *text
                workflow_id: *text
                session_id: *text
                template: {type: string, description: Binds the task to one of the installation's templates.}
                no_internet: {type: boolean, description: Closes the network of all the task's sandboxes.}
                runtime: *object
                command:
                  type: object
                  required: [command_body]
                  properties:
                    command_body: *text
                    cwd: {type: string, description: "Absolute, or relative to /workspace."}
                    stdin: {type: string, description: "At most 1 MiB. No record shows it."}
                    stdin_base64: {type: string, description: "In the place of stdin, for bytes that are not text."}
                    environment: {type: object, additionalProperties: *text, description: "No record shows it."}
                    keep_output_end: {type: boolean, description: "Truncated output keeps its end as well as its start."}
                    timeout_seconds: *integer
                    stdout_max_bytes: *integer
                    stderr_max_bytes: *integer
                    artifact_paths: *texts
      responses: {"202": &execution {$ref: "#/components/responses/Execution"}, 4XX: *error, 5XX: *error}
  /sandbox/executions/{id}:
    parameters: &executionParameters
      - $ref: "#/components/parameters/id"
      - {name: X-Agentarea-Workspace-ID, in: header, schema: *text}
      - {name: X-Agentarea-Task-ID, in: header, schema: *text}
    get:
      summary: Read an execution
      security: *signed
      parameters: [{name: wait, in: query, description: "Seconds, at most 60, to hold the answer until it has ended.", schema: *integer}]
      responses: {"200": *execution, 4XX: *error, 5XX: *error}
    delete:
      summary: Cancel a queued execution, or with force a running one
      security: *signed
      parameters: [&force {name: force, in: query, schema: *boolean}]
      responses: {"200": *execution, "202": *execution, 4XX: *error, 5XX: *error}
  /sandbox/executions/{id}/stream:
    parameters: *executionParameters
    get:
      summary: Stream an execution's output
      security: *signed
      responses:
        "200": {description: Server-sent events., content: {text/event-stream: {}}}
        4XX: *error
        5XX: *error
  /sandbox/execute:
    post:
      summary: Run a script and wait for it, for the oldest callers
      security: &oldest [{sandboxSecret: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [script_name, script_content]
              properties:
                script_name: *text
                script_content: *text
                args: *texts
                env: *object
                input_files: *objects
                artifact_paths: *texts
                timeout_seconds: *integer
                workflow_id: *text
      responses:
        "200":
          description: Its result.
          content:
            application/json:
              schema:
                type: object
                required: [stdout, stderr, exit_code, execution_time_ms]
                properties: {stdout: *text, stderr: *text, exit_code: *integer, execution_time_ms: *integer, artifacts: *objects}
        4XX: *error
        5XX: *error
  /sandbox/workflow/{id}:
    parameters: *id
    delete:
      summary: Remove the sandbox that /sandbox/execute made for a workflow
      security: *oldest
      responses: &removed {"204": {description: Removed.}, 4XX: *error, 5XX: *error}
  /sandbox/file-content:
    parameters:
      - &workspace {name: workspace_id, in: query, required: true, schema: *text}
      - &task {name: task_id, in: query, required: true, schema: *text}
      - {name: path, in: query, required: true, schema: *text}
    put:
      summary: Stream a file into a task's sandbox
      security: &control [{sandboxSecret: []}, {member: []}]
      parameters:
        - {name: size, in: query, required: true, schema: *integer}
        - {name: sha256, in: query, required: true, schema: *text}
        - {name: mode, in: query, required: true, description: In octal., schema: *text}
      requestBody: {content: {application/octet-stream: {}}}
      responses: {"200": &written {$ref: "#/components/responses/Written"}, 4XX: *error, 5XX: *error}
    get:
      summary: Stream a file out of a task's sandbox
      security: *control
      parameters: [&ensure {name: ensure, in: query, description: With false a missing sandbox gives 410., schema: *boolean}]
      responses: &bytes
        "200": {description: The bytes., content: {"*/*": {}}}
        4XX: *error
        5XX: *error
  /sandbox/files:
    get:
      summary: List the files under a prefix, or read one
      security: *control
      parameters: [*workspace, *task, {name: list, in: query, schema: *text}, {name: path, in: query, schema: *text}, *ensure]
      responses:
        "200":
          description: The paths, or the content.
          content:
            application/json:
              schema:
                oneOf:
                  - {type: object, required: [paths], properties: {paths: *texts}}
                  - {type: object, required: [content_base64, size], properties: {content_base64: *text, size: *integer}}
        4XX: *error
        5XX: *error
    put:
      summary: Write a file
      security: *control
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [workspace_id, task_id, path, content_base64]
              properties: {workspace_id: *text, task_id: *text, path: *text, content_base64: *text}
      responses: {"200": *written, 4XX: *error, 5XX: *error}
  /sandbox/stored/files:
    parameters: &stored
      - *workspace
      - *task
      - {name: path, in: query, description: Relative to /workspace. Empty is all of it., schema: *text}
      - {name: save, in: query, description: "Save a live sandbox first, or answer 409 unsaved_files.", schema: *boolean}
    get:
      summary: List stored files. No route below /sandbox/stored starts a sandbox.
      security: *control
      parameters:
        - &recursive {name: recursive, in: query, description: Take all that is below a folder., schema: *boolean}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
        - {name: cursor, in: query, description: The next_cursor of the page before., schema: *text}
      responses:
        "200":
          description: One page, in which a folder comes just before what is in it.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  next_cursor: *text
                  items:
                    type: array
                    items:
                      type: object
                      required: [path, kind, mode, size]
                      properties:
                        path: *text
                        path_base64: {type: string, description: The exact bytes of a path that is not UTF-8.}
                        kind: {type: string, enum: [file, dir, symlink]}
                        mode: {type: string, description: In octal.}
                        size: *integer
                        modified_at: *time
                        target: *text
        4XX: *error
        5XX: *error
    delete:
      summary: Delete a stored file, link or folder
      security: *control
      parameters: [*recursive]
      responses: *removed
  /sandbox/stored/content:
    parameters: *stored
    get:
      summary: Stream a stored file
      security: *control
      responses: *bytes
  /sandbox/stored/archive:
    parameters: *stored
    get:
      summary: Stream a stored folder or file as a tar archive
      security: *control
      responses: *bytes
    put:
      summary: Unpack a tar archive into a folder, in one commit or not at all
      security: *control
      requestBody: {content: {application/x-tar: {}}}
      responses:
        "200":
          description: The archive's regular files, and their size together.
          content:
            application/json:
              schema: {type: object, required: [path, files, size], properties: {path: *text, files: *integer, size: *integer}}
        4XX: *error
        5XX: *error
  /sandbox/artifacts:
    post:
      summary: Publish a file, so that it outlives the sandbox
      security: *control
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [workspace_id, task_id, path]
              properties: {workspace_id: *text, task_id: *text, path: *text, content_type: *text}
      responses:
        "201": {description: The artifact., content: {application/json: {schema: {$ref: "#/components/schemas/Artifact"}}}}
        4XX: *error
        5XX: *error
    get:
      summary: List a task's artifacts
      security: *control
      parameters: [*workspace, *task]
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema: {type: object, required: [items], properties: {items: {type: array, items: {$ref: "#/components/schemas/Artifact"}}}}
        4XX: *error
        5XX: *error
  /sandbox/artifacts/{id}:
    parameters: [{$ref: "#/components/parameters/id"}, *workspace, *task]
    get:
      summary: Download an artifact
      security: *control
      responses: *bytes
  /sandbox/sessions:
    get:
      summary: List a workspace's sandboxes, or all
      security: *control
      parameters:
        - {name: workspace_id, in: query, description: Required unless all is true., schema: {type: string}}
        - {name: all, in: query, description: Every workspace., schema: {type: boolean}}
      responses:
        "200":
          description: The Python API refuses any further key.
          content:
            application/json:
              schema:
                type: object
                required: [items, total]
                additionalProperties: false
                properties:
                  total: *integer
                  items: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
        4XX: *error
        5XX: *error
  /sandbox/task/{id}:
    parameters: *id
    delete:
      summary: End a task's sandbox after the idle time, or with force at once
      description: Its files are saved first. If that fails, the sandbox is kept, and the answer is 409 unsaved_files.
      security: *control
      parameters: [{name: workspace_id, in: query, description: Required with purge., schema: *text}, *force, *purge]
      responses: *removed
  /sandbox/shell:
    get:
      summary: Run a shell in a task's sandbox, over a WebSocket
      description: >
        Binary messages are input and output. Text messages are JSON: the client sends {"resize": {"cols", "rows"}} and
        {"eof": true}; the server sends {"stderr": base64}, {"exit_code"}, {"error"}, and {} every 20 s.
      security: *control
      parameters:
        - {name: workspace_id, in: query, schema: *text}
        - {name: task_id, in: query, required: true, schema: *text}
        - {name: template, in: query, schema: *text}
        - {name: no_internet, in: query, schema: *boolean}
        - {name: cols, in: query, description: Without it there is no terminal., schema: *integer}
        - {name: rows, in: query, schema: *integer}
        - {name: term, in: query, description: The terminal's TERM., schema: *text}
      responses: &upgraded
        "101": {description: The WebSocket. A request that asks for none gets 426 and starts nothing.}
        4XX: *error
        5XX: *error
  /sandbox/port:
    get:
      summary: Connect to a port in a task's sandbox, over a WebSocket
      description: >
        Binary messages are one TCP connection's bytes, and an empty one ends a direction. The answer is 410 if the task
        has no sandbox, and 502 if the port is closed.
      security: *control
      parameters:
        - {name: workspace_id, in: query, schema: *text}
        - {name: task_id, in: query, required: true, schema: *text}
        - {name: port, in: query, description: Without it the socket only holds the sandbox., schema: *integer}
      responses: *upgraded
  /e2b/v2/sandboxes:
    post: &e2bCreate
      summary: Create a sandbox for E2B's SDK
      description: >
        docs/reference/e2b.md has the details. A field that is not offered gets 400, and any other path below /e2b gets 501.
        An error that a retry cannot help has the header Should-Retry: false.
      security: &e2b [{e2bKey: []}, {member: []}]
      parameters:
        - &e2bWorkspace {name: workspace_id, in: query, description: For a login of several workspaces., schema: *text}
        - {name: Idempotency-Key, in: header, description: A repetition gets the same sandbox., schema: *text}
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                templateID: *text
                timeout: &e2bSeconds {type: integer, description: Seconds from now., default: 300}
                metadata: &e2bPairs {type: object, additionalProperties: *text}
                envVars: *e2bPairs
                allow_internet_access: *boolean
                network: {type: object, properties: {allowPublicTraffic: *boolean, denyOut: *texts}}
                autoPause: *boolean
                autoResume: {type: object, properties: {enabled: *boolean}}
      responses:
        "201": &e2bConnection
          description: >
            The sandbox runs, and these tokens open it on the sandbox listener. If it was resumed after the loss of its
            pod, warning says what went with that.
          content:
            application/json:
              schema:
                type: object
                required: [sandboxID, templateID, clientID, envdVersion, envdAccessToken, trafficAccessToken]
                additionalProperties: *text
        4XX: *error
        5XX: *error
    get:
      summary: List the workspace's running and paused sandboxes
      security: *e2b
      parameters:
        - *e2bWorkspace
        - &e2bMetadata {name: metadata, in: query, description: A query string of pairs that must all match., schema: *text}
        - {name: state, in: query, description: "running, paused, or both with a comma.", schema: *text}
        - {name: template, in: query, schema: *text}
        - {name: startedAfter, in: query, schema: *time}
        - {name: order, in: query, description: By their start., schema: {type: string, enum: [asc, desc], default: desc}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 100, default: 100}}
        - {name: nextToken, in: query, description: The header X-Next-Token of the page before., schema: *text}
      responses: &e2bList
        "200":
          description: The sandboxes, without their tokens.
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/LiveSandbox"}}}}
        4XX: *error
        5XX: *error
  /e2b/sandboxes:
    post: *e2bCreate
    get:
      summary: List the workspace's running sandboxes, for older SDKs
      security: *e2b
      parameters: [*e2bWorkspace, *e2bMetadata]
      responses: *e2bList
  /e2b/sandboxes/{id}:
    parameters: *id
    get:
      summary: Describe a sandbox
      security: *e2b
      responses:
        "200":
          description: A viewer gets no tokens.
          content: {application/json: {schema: {$ref: "#/components/schemas/LiveSandbox"}}}
        4XX: *error
        5XX: *error
    delete:
      summary: Kill a sandbox, and erase its files
      security: *e2b
      responses: &e2bDone
        "204": {description: Done.}
        4XX: *error
        5XX: *error
  /e2b/v2/sandboxes/{id}/connect: &e2bConnect
    parameters: *id
    post:
      summary: Resume a sandbox if it is paused (201), and have it run for at least the timeout
      security: *e2b
      requestBody: &e2bTimeout {content: {application/json: {schema: {type: object, properties: {timeout: *e2bSeconds}}}}}
      responses: {"200": *e2bConnection, "201": *e2bConnection, 4XX: *error, 5XX: *error}
  /e2b/sandboxes/{id}/connect: *e2bConnect
  /e2b/sandboxes/{id}/resume:
    parameters: *id
    post:
      summary: Resume a paused sandbox, for older SDKs. One that runs gives 409
      security: *e2b
      requestBody: *e2bTimeout
      responses: {"200": *e2bConnection, "201": *e2bConnection, 4XX: *error, 5XX: *error}
  /e2b/sandboxes/{id}/timeout:
    parameters: *id
    post:
      summary: Set when a running sandbox is killed and erased, or with autoPause paused
      security: *e2b
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, required: [timeout], properties: {timeout: *integer}}}}
      responses: *e2bDone
  /e2b/sandboxes/{id}/pause:
    parameters: *id
    post:
      summary: Save a sandbox's files and free its pod. One that is paused gives 409
      security: *e2b
      responses: *e2bDone
  /e2b/sandboxes/{id}/metrics:
    parameters: *id
    get:
      summary: Read what a running sandbox has used, every 5 s for the last hour
      security: *e2b
      parameters:
        - {name: start, in: query, description: Unix seconds., schema: *integer}
        - {name: end, in: query, description: Unix seconds., schema: *integer}
      responses:
        "200":
          description: The samples, oldest first. Sizes are bytes.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [timestamp, timestampUnix, cpuCount, cpuUsedPct, memUsed, memCache, memTotal, diskUsed, diskTotal]
                  properties: {timestamp: *time, cpuUsedPct: {type: number}}
                  additionalProperties: *integer
        4XX: *error
        5XX: *error
  /runtime/manifest:
    get:
      summary: Describe the image that commands run in
      security: []
      responses:
        "200":
          description: As measured in a sandbox.
          content:
            application/json:
              schema:
                type: object
                required: [schema_version, image_version, python, node, tools, packages, features, execution_supervisor, managed_environment]
                properties:
                  schema_version: {type: integer, enum: [2]}
                  image_version: *text
                  python: *object
                  node: *object
                  tools: *object
                  packages: *object
                  features: *object
                  execution_supervisor: {type: object, required: [path, sha256, protocol_version, command_uid, command_gid]}
                  managed_environment: {type: string, enum: [mutable, immutable]}
        "401": *error
        5XX: *error

components:
  securitySchemes:
    gatewaySecret: {type: http, scheme: bearer, description: MCP_GATEWAY_AUTH_SECRET.}
    member: {type: http, scheme: bearer, description: "A workspace's key, or an access token of the deployment's OIDC provider."}
    gatewayHeader: {type: apiKey, in: header, name: X-AgentArea-Manager-Authorization, description: "Bearer, then MCP_GATEWAY_AUTH_SECRET."}
    e2bKey: {type: apiKey, in: header, name: X-API-KEY, description: "A workspace's key. e2b_ may stand for its plk_."}
    executionToken: {type: http, scheme: bearer, description: A token signed with SANDBOX_CONTROL_AUTH_SECRET.}
    sandboxSecret:
      type: http
      scheme: bearer
      description: >
        SANDBOX_FILE_AUTH_SECRET for files and artifacts, SANDBOX_INSPECTION_AUTH_SECRET for sessions,
        SANDBOX_CLEANUP_AUTH_SECRET for a task, and SANDBOX_CONTROL_AUTH_SECRET for the oldest callers' routes.
  parameters:
    id: {name: id, in: path, required: true, schema: *text}
  requestBodies:
    Create:
      required: true
      content:
        application/json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Spec"
              - type: object
                description: A member needs only name. The server chooses its instance's id and service_name.
                required: [instance_id, name, service_name, workspace_id]
                properties: {instance_id: *text, name: *text, service_name: *text, workspace_id: *text, json_spec: {$ref: "#/components/schemas/Spec"}}
  responses:
    Error:
      description: A slug, and what to do.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Done:
      description: Recorded.
      content:
        application/json:
          schema: {type: object, required: [message, instance_id], properties: {message: *text, instance_id: *text}}
    Instance: {description: The instance., content: {application/json: {schema: {$ref: "#/components/schemas/Instance"}}}}
    Outcome: {description: What the change has done., content: {application/json: {schema: {$ref: "#/components/schemas/Outcome"}}}}
    Health: {description: Its health., content: {application/json: {schema: {$ref: "#/components/schemas/Health"}}}}
    Execution: {description: The execution., content: {application/json: {schema: {$ref: "#/components/schemas/Execution"}}}}
    Written:
      description: The file is committed.
      content: {application/json: {schema: {type: object, required: [path, size], properties: {path: *text, size: *integer}}}}
    ManagerHealth:
      description: Degraded while new workloads are refused, and unhealthy while the database is away.
      content:
        application/json:
          schema:
            type: object
            required: [status, version, containers_running, timestamp, uptime]
            properties:
              status: {type: string, enum: [healthy, degraded, unhealthy]}
              error: *text
              version: *text
              containers_running: *integer
              timestamp: *time
              uptime: *text
    Counts:
      description: Each count stands twice, as _instances and as _containers.
      content:
        application/json:
          schema:
            type: object
            required: [total_instances, healthy_instances, unhealthy_instances, stopped_instances,
                       total_containers, healthy_containers, unhealthy_containers, stopped_containers, timestamp, uptime]
            properties: {timestamp: *time, uptime: *text}
            additionalProperties: *integer
  schemas:
    Error: {type: object, required: [error], properties: {error: *text, code: *integer, message: *text}}
    Rules:
      description: Lists of patterns, in which * stands for any text. docs/reference/access.md explains them.
      type: object
      properties: {instances: *texts, tools: *texts, deny_tools: *texts, read_only: *boolean, methods: *texts}
    Grant:
      allOf:
        - $ref: "#/components/schemas/Rules"
        - {type: object, required: [workspace_id, role], properties: {workspace_id: *text, role: *role}}
    Key:
      allOf:
        - $ref: "#/components/schemas/Grant"
        - type: object
          required: [id, name, created_at]
          properties:
            id: *text
            name: *text
            key: {type: string, description: "The value, in the answer to its creation only."}
            calls_per_minute: *integer
            created_at: *time
            created_by: {type: object, required: [kind, id, name], properties: {kind: *text, id: *text, name: *text}}
            expires_at: &optionalTime {type: string, format: date-time, nullable: true}
            revoked_at: *optionalTime
    Status: {type: string, enum: [running, starting, stopping, stopped, error]}
    Spec:
      type: object
      properties:
        type: &type {type: string, enum: [docker, command, url]}
        mode: &mode {type: string, enum: [serverless, always-on]}
        image: *text
        port: *integer
        command: {oneOf: [*text, *texts]}
        args: *texts
        environment: *object
        env_vars: {oneOf: [*texts, *object]}
        resources: *object
        idle_timeout: *text
        endpoint_url: *text
        headers: *object
        labels: *object
        passthrough: *boolean
        allow_tools: *texts
        deny_tools: *texts
        context: {type: object, properties: {enabled: *boolean}}
        stdio: *boolean
        volume:
          description: An object, "PATH[:SIZE]", or false for none. A request that leaves it out keeps the present one.
          oneOf: [{type: object, properties: {path: *text, size: *text}}, *text, *boolean]
    Instance:
      type: object
      required: [id, name, service_name, status, url, image, port, created_at, updated_at, workspace_id, type, mode, phase, slug, warnings]
      additionalProperties: false
      properties:
        id: *text
        name: *text
        service_name: *text
        status: *status
        url: *text
        internal_url: {type: string, description: "Holds a token for this instance, so keep it private. Of members, only an admin gets it."}
        image: *text
        port: *integer
        labels: {type: object, additionalProperties: *text}
        created_at: *time
        updated_at: *time
        workspace_id: *text
        type: *type
        mode: *mode
        idle_timeout: *text
        phase: {type: string, enum: [starting, running, sleeping, hibernated, waking, failed, stopping, stopped, remote]}
        slug: *text
        namespace: *text
        revision: *text
        pinned_image: *text
        package:
          description: An npx or uvx package that is installed once. pinned_image holds it.
          type: object
          required: [installed_at]
          properties: {version: *text, installed_at: *time}
        autoscaling:
          description: The autoscaling.knative.dev/ annotations in effect, without that prefix.
          type: object
          additionalProperties:
            type: object
            required: [value, source]
            properties: {value: *text, source: {type: string, enum: [mode, admin]}}
        traffic:
          description: Present while an admin's split or rollback holds.
          type: array
          items: {type: object, required: [revision, percent], properties: {revision: *text, percent: *integer}}
        detail: {type: string, description: What a start is waiting for.}
        error: *text
        warnings: *texts
        allow_tools: *texts
        deny_tools: *texts
        stdio: *boolean
        volume: {type: object, required: [path], properties: {path: *text, size: *text}}
        version: *integer
        update:
          description: Present while another version is on trial.
          type: object
          required: [version]
          properties: {version: *integer, detail: *text}
        restarts: {type: integer, description: How often the server has ended unasked since its last change.}
        last_exit: {type: object, required: [cause, at], properties: {cause: *text, at: *time}}
        last_call_at: *time
    Outcome:
      type: object
      required: [result, version, changes, notes, instance]
      properties:
        result: {type: string, enum: [unchanged, starting, updated]}
        version: *integer
        changes: &changes
          type: array
          items:
            description: A variable, a header, a label, a command or a URL has no from and no to.
            type: object
            required: [setting, action]
            properties: {setting: *text, action: {type: string, enum: [added, changed, dropped]}, from: *text, to: *text}
        notes: *texts
        instance: {$ref: "#/components/schemas/Instance"}
    Version:
      type: object
      required: [version, state, origin, created_at, changes]
      properties:
        version: *integer
        state: {type: string, enum: [starting, serving, stopped, failed, replaced, cancelled]}
        origin: {type: string, enum: [create, edit, update, rollback, restart]}
        restores: {type: integer, description: The version that a rollback brought back.}
        created_at: *time
        image: *text
        pinned_image: *text
        package_version: *text
        changes: *changes
        error: *text
    Serving:
      type: object
      properties:
        earlier_revision: {type: string, description: "The Revision that the rest describes, if an admin has sent the traffic back to it."}
        image: *text
        command: *texts
        remote: {type: string, description: A url instance's scheme and host.}
        variables: *texts
        headers: *texts
        secrets: {type: object, description: "The secrets' names, by variable or header.", additionalProperties: *text}
        limits: {type: object, required: [cpu, memory], properties: {cpu: *text, memory: *text}}
    Health:
      type: object
      required: [instance_id, service_name, healthy, status, container_status, http_reachable, response_time, details, timestamp]
      additionalProperties: false
      properties:
        instance_id: *text
        service_name: *text
        healthy: *boolean
        status: *status
        container_status: *status
        http_reachable: *boolean
        response_time: {type: integer, description: "Always 0, since no request is made."}
        container_id: *text
        error: *text
        details: {type: object, required: [phase, instance_port, instance_url, created_at, updated_at]}
        timestamp: *time
    HealthList:
      type: object
      required: [health_checks, total]
      properties:
        health_checks: {type: array, items: {$ref: "#/components/schemas/Health"}}
        total: *integer
        next_cursor: *nextCursor
    LiveSandbox:
      type: object
      required: [sandboxID, templateID, clientID, envdVersion, state, startedAt, endAt, metadata, cpuCount, memoryMB, diskSizeMB]
      properties:
        state: {type: string, enum: [running, paused]}
        startedAt: *time
        endAt: *time
        metadata: *e2bPairs
        cpuCount: *integer
        memoryMB: *integer
        diskSizeMB: *integer
        allowInternetAccess: *boolean
        network: {type: object, properties: {allowPublicTraffic: *boolean}}
        lifecycle: {type: object, properties: {onTimeout: {type: string, enum: [kill, pause]}, autoResume: *boolean}}
      additionalProperties: *text
    Execution:
      type: object
      required: [id, revision, workspace_id, task_id, runtime, status, command, created_at, updated_at, queue_expires_at]
      properties:
        id: *text
        revision: *integer
        workspace_id: *text
        task_id: *text
        workflow_id: *text
        session_id: *text
        template: *text
        no_internet: {type: boolean}
        runtime: *object
        status: {type: string, enum: [queued, claimed, running, completed, failed, cancelled]}
        command: *object
        warnings: *texts
        error: *text
        created_at: *time
        updated_at: *time
        queue_expires_at: *time
        started_at: *time
        execution_expires_at: *time
        completed_at: *time
        result:
          type: object
          required: [exit_code, execution_time_ms, stdout_ref, stderr_ref]
          not: {anyOf: [{required: [stdout]}, {required: [stderr]}]}
          properties:
            exit_code: *integer
            execution_time_ms: *integer
            stdout_ref: {$ref: "#/components/schemas/Entry"}
            stderr_ref: {$ref: "#/components/schemas/Entry"}
            stdout_truncated: *boolean
            stderr_truncated: *boolean
            artifacts: *objects
            new_sandbox:
              description: The sandbox replaces an earlier one of the task. The last line of stderr says the same.
              type: object
              required: [reason]
              properties:
                reason: {type: string, description: Why the last sandbox ended.}
                lost: {type: array, items: *text, description: What went unsaved with earlier sandboxes.}
                missing_folders: {type: array, items: *text, description: Dependency folders that were never saved.}
                outdated_folders: {type: array, items: *text, description: Those that are as an earlier sandbox left them.}
            unpublished: {type: string, description: The committed files that were left out of the Python API's manifest.}
    Entry:
      type: object
      required: [relative_path, object_uri, object_version_or_etag, sha256, size]
      properties:
        relative_path: *text
        object_uri: *text
        object_version_or_etag: {type: string, minLength: 1}
        sha256: *text
        size: *integer
        content_type: *text
        mode: *integer
        deleted: *boolean
    Artifact:
      type: object
      required: [id, path, name, size, content_type, sha256, created_at]
      properties: {id: *text, path: *text, name: *text, size: *integer, content_type: *text, sha256: *text, created_at: *time}
    Sandbox:
      type: object
      required: [id, provider, workspace_id, task_id, state, created_at, expires_at, resources, isolation]
      additionalProperties: false
      properties:
        id: *text
        provider: *text
        workspace_id: *text
        task_id: *text
        state: *text
        created_at: *time
        expires_at: {type: string, format: date-time, nullable: true}
        resources: {type: object, required: [cpu, memory], additionalProperties: false, properties: {cpu: *text, memory: *text}}
        isolation: *text
