package server

import "net/http"

func (s *server) registerPorts(*http.ServeMux) {}
