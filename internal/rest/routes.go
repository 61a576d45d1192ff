package rest

import (
	"fmt"
	"regexp"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/access"
)

// event is what the audit log calls a request.
type event string

const (
	look    event = "" // It is logged only if it is refused.
	change  event = "change"
	call    event = "call"
	refusal event = "refusal"
)

// Two more answers to who may use a route, besides the roles.
const (
	anyMember    access.Role = "any member"
	operatorOnly access.Role = "operator only"
)

// route is one row of the table.
type route struct {
	// role is the least that a member needs. Handlers ask for it again, in the workspace that the request is about.
	role  access.Role
	event event
}

// routes says what a member, which is a key or a login, needs for each of the manager's routes.
// No member may use a route that is not here. What other callers need is stated where a route is added.
var routes = map[string]route{
	"GET /health":           {anyMember, look},
	"GET /readyz":           {anyMember, look},
	"GET /openapi.yaml":     {anyMember, look},
	"GET /runtime/manifest": {anyMember, look},
	"GET /whoami":           {anyMember, look},

	"GET /instances":                      {access.Viewer, look},
	"GET /instances/health":               {access.Viewer, look},
	"GET /instances/reservation":          {access.Viewer, look},
	"GET /instances/{id}":                 {access.Viewer, look},
	"GET /instances/{id}/health":          {access.Viewer, look},
	"POST /instances/{id}/health":         {access.Viewer, look},
	"GET /instances/{id}/health/detailed": {access.Viewer, look},
	"GET /instances/{id}/history":         {access.Viewer, look},
	"GET /instances/{id}/logs":            {access.Viewer, look},
	"GET /instances/{id}/spec":            {access.Viewer, look},
	"GET /instances/{id}/tools":           {access.Viewer, look},
	"GET /volumes":                        {access.Viewer, look},
	"GET /usage":                          {access.Viewer, look},

	"POST /instances":                   {access.Admin, change},
	"POST /instances/validate":          {access.Admin, look},
	"PUT /instances/{id}":               {access.Admin, change},
	"PATCH /instances/{id}":             {access.Admin, change},
	"DELETE /instances/{id}":            {access.Admin, change},
	"POST /instances/{id}/start":        {access.Admin, change},
	"POST /instances/{id}/stop":         {access.Admin, change},
	"POST /instances/{id}/hibernate":    {access.Admin, change},
	"POST /instances/{id}/restart":      {access.Admin, change},
	"POST /instances/{id}/rollback":     {access.Admin, change},
	"POST /instances/{id}/rotate-token": {access.Admin, change},
	"DELETE /volumes/{id}":              {access.Admin, change},
	"GET /secrets":                      {access.Admin, look},
	"PUT /secrets/{name}":               {access.Admin, change},
	"DELETE /secrets/{name}":            {access.Admin, change},
	"GET /keys":                         {access.Admin, look},
	"POST /keys":                        {access.Admin, change},
	"DELETE /keys/{name}":               {access.Admin, change},

	"GET /sandbox/sessions":               {access.Viewer, look},
	"GET /sandbox/executions/{id}":        {access.Viewer, look},
	"GET /sandbox/executions/{id}/stream": {access.Viewer, look},
	"GET /sandbox/artifacts":              {access.Viewer, look},
	"GET /sandbox/artifacts/{id}":         {access.Viewer, look},
	"GET /sandbox/stored/files":           {access.Viewer, look},
	"GET /sandbox/stored/content":         {access.Viewer, look},
	"GET /sandbox/stored/archive":         {access.Viewer, look},

	// Reading a live sandbox starts one, or keeps it alive.
	"GET /sandbox/files":              {access.User, look},
	"GET /sandbox/file-content":       {access.User, look},
	"POST /sandbox/executions":        {access.User, call},
	"GET /sandbox/shell":              {access.User, call},
	"GET /sandbox/port":               {access.User, call},
	"DELETE /sandbox/executions/{id}": {access.User, change},
	"PUT /sandbox/files":              {access.User, change},
	"PUT /sandbox/file-content":       {access.User, change},
	"POST /sandbox/artifacts":         {access.User, change},
	"PUT /sandbox/stored/archive":     {access.User, change},
	"DELETE /sandbox/stored/files":    {access.User, change},
	"DELETE /sandbox/task/{id}":       {access.User, change},

	// E2B's control plane. Whatever may start a pod is a call.
	"GET /e2b/sandboxes":                  {access.Viewer, look},
	"GET /e2b/v2/sandboxes":               {access.Viewer, look},
	"GET /e2b/sandboxes/{id}":             {access.Viewer, look},
	"GET /e2b/sandboxes/{id}/metrics":     {access.Viewer, look},
	"POST /e2b/sandboxes":                 {access.User, call},
	"POST /e2b/v2/sandboxes":              {access.User, call},
	"POST /e2b/sandboxes/{id}/connect":    {access.User, call},
	"POST /e2b/v2/sandboxes/{id}/connect": {access.User, call},
	"POST /e2b/sandboxes/{id}/resume":     {access.User, call},
	"POST /e2b/sandboxes/{id}/timeout":    {access.User, change},
	"POST /e2b/sandboxes/{id}/pause":      {access.User, change},
	"DELETE /e2b/sandboxes/{id}":          {access.User, change},

	// These are about the whole installation, or serve only the Python API and name no workspace.
	"GET /installation":                {operatorOnly, look},
	"GET /health/stores":               {operatorOnly, look},
	"GET /monitoring/status":           {operatorOnly, look},
	"GET /monitoring/health-summary":   {operatorOnly, look},
	"GET /containers":                  {operatorOnly, look},
	"GET /containers/health":           {operatorOnly, look},
	"GET /containers/{service}":        {operatorOnly, look},
	"GET /containers/{service}/health": {operatorOnly, look},
	"POST /containers/validate":        {operatorOnly, look},
	"POST /packages/import":            {operatorOnly, look},
	"POST /sandbox/execute":            {operatorOnly, call},
	"DELETE /sandbox/workflow/{id}":    {operatorOnly, change},
	"DELETE /workspaces/{id}":          {operatorOnly, change},
}

var ginParameter = regexp.MustCompile(`[:*](\w+)`)

// routeName spells a route as openapi.yaml does.
func routeName(method, ginPath string) string {
	return method + " " + ginParameter.ReplaceAllString(ginPath, "{$1}")
}

// CheckRoutes fails if the router has a route that the table lacks, whose changes would miss the audit log.
func CheckRoutes(router *gin.Engine) error {
	for _, added := range router.Routes() {
		name := routeName(added.Method, added.Path)
		if _, listed := routes[name]; !listed {
			return fmt.Errorf("%s has no row in the table of routes and roles", name)
		}
	}
	return nil
}
