package e2b

import "net/http"

func (s *Server) registerProcesses(*http.ServeMux) {}
