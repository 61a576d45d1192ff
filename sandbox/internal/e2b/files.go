package e2b

import "net/http"

func (s *Server) registerFiles(*http.ServeMux) {}
