package server

import "net/http"

func (s *server) registerMetrics(*http.ServeMux) {}
