package server

import "net/http"

func (s *server) registerPaths(*http.ServeMux) {}
