package server

import "net/http"

func (s *server) registerProcesses(*http.ServeMux) {}
