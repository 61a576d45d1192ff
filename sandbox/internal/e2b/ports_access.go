package e2b

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// trafficTokenName names the header, the query parameter and the cookie that may carry a sandbox's traffic token.
const trafficTokenName = "e2b-traffic-access-token"

// admitToPort reports whether a request may reach a port, and answers it if not. It resumes nothing.
func (s *Server) admitToPort(w http.ResponseWriter, r *http.Request, to target) bool {
	token := s.Sandboxes.TrafficToken(to.id)
	inHeader, inQuery := r.Header.Get(trafficTokenName), r.URL.Query().Get(trafficTokenName)
	switch {
	case sameToken(inHeader, token), sameToken(r.Header.Get(accessTokenHeader), s.Sandboxes.AccessToken(to.id)):
		return true
	case !to.ownHost:
		// All sandboxes share this origin, so it has no public pages and no cookies.
	case sameToken(inQuery, token) && opensPage(r):
		moveTokenToCookie(w, r, token)
		return false
	case sameToken(inQuery, token), hasTokenCookie(r, token):
		return true
	case isPreflight(r) && strings.Contains(r.Header.Get("Access-Control-Request-Headers"), trafficTokenName):
		allowAnyOrigin(w.Header())
		answerPreflight(w, r)
		return false
	case inHeader == "" && inQuery == "" && s.Settings.Live.PublicPorts:
		sandbox, err := s.Sandboxes.Get(r.Context(), to.id)
		if err != nil {
			s.refuseUnavailable(w, r, to.id, err)
			return false
		}
		if sandbox.Public {
			return true
		}
	}
	refuseRequest(w, http.StatusForbidden, "This port needs the sandbox's trafficAccessToken: send it in the header "+
		trafficTokenName+", or open PORT-ID.DOMAIN/?"+trafficTokenName+"=TOKEN in a browser")
	return false
}

func opensPage(r *http.Request) bool {
	return r.Method == http.MethodGet && strings.Contains(r.Header.Get("Accept"), "text/html")
}

// moveTokenToCookie lets a browser load the rest of a page, and takes the token out of the page's address.
func moveTokenToCookie(w http.ResponseWriter, r *http.Request, token string) {
	cookie := &http.Cookie{Name: trafficTokenName, Value: token, Path: "/", HttpOnly: true}
	cookie.SameSite = http.SameSiteLaxMode
	if r.Header.Get("X-Forwarded-Proto") == "https" {
		// Only such a cookie is kept for a frame in another site's page.
		cookie.SameSite, cookie.Secure, cookie.Partitioned = http.SameSiteNoneMode, true, true
	}
	http.SetCookie(w, cookie)
	page := *r.URL
	page.Scheme, page.Host, page.RawQuery = "", r.Host, withoutTokenParameter(page.RawQuery)
	w.Header().Set("Location", page.String())
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusSeeOther)
}

// hasTokenCookie counts a cookie only for the page's own requests and for links to it. SameSite would not do,
// since all sandboxes' pages are of one site.
func hasTokenCookie(r *http.Request, token string) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	followsLink := r.Method == http.MethodGet && r.Header.Get("Sec-Fetch-Mode") == "navigate"
	if r.Header.Get("Origin") != "" && !isOwnOrigin(r) || site != "" && site != "same-origin" && !followsLink {
		return false
	}
	return slices.ContainsFunc(r.CookiesNamed(trafficTokenName), func(cookie *http.Cookie) bool {
		return sameToken(cookie.Value, token)
	})
}

// removeCredentials keeps our tokens and routing from the app. Its own credentials pass.
func (s *Server) removeCredentials(header http.Header, id string) {
	header.Del(idHeader)
	header.Del(portHeader)
	header.Del(trafficTokenName)
	// An app may have an X-Access-Token of its own, so that header is removed only if it holds one of our tokens.
	isOurs := func(value string) bool {
		return sameToken(value, s.Sandboxes.AccessToken(id)) || sameToken(value, s.Sandboxes.TrafficToken(id))
	}
	if slices.ContainsFunc(header.Values(accessTokenHeader), isOurs) {
		header.Del(accessTokenHeader)
	}
	cookies := withoutToken(strings.Join(header.Values("Cookie"), "; "), ";")
	header.Del("Cookie")
	if cookies != "" {
		header.Set("Cookie", cookies)
	}
}

func withoutTokenParameter(query string) string { return withoutToken(query, "&") }

// withoutToken drops the token from a list of NAME=VALUE, and leaves the rest as it was written.
func withoutToken(list, separator string) string {
	kept := slices.DeleteFunc(strings.Split(list, separator), func(pair string) bool {
		name, _, _ := strings.Cut(strings.TrimSpace(pair), "=")
		name, _ = url.QueryUnescape(name) // A malformed name is not the token's.
		return name == trafficTokenName
	})
	return strings.Join(kept, separator)
}
