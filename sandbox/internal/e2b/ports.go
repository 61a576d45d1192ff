package e2b

import "net/http"

func (s *Server) servePort(w http.ResponseWriter, r *http.Request, _ target) { notOffered(w, r) }
