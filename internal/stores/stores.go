// Package stores serves the route that tries each of the manager's stores, for `pilotlight doctor`.
// Only the manager has their credentials and a way to them. How to try one is left to its caller.
package stores

import (
	"context"
	"crypto/x509"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/gin-gonic/gin"

	"github.com/agentarea/pilotlight/internal/rest"
)

const timeout = 20 * time.Second

// Store is one that the manager is set up to use. Try's error must hold no credential.
type Store struct {
	Name string
	Try  func(context.Context) error
	// Causes are the failures that have a fix of their own. doctor has one for the rest.
	Causes []Cause
}

// Cause is a known reason for Try's error.
type Cause struct {
	Err error
	Fix string
	// Warning says that the store works all the same.
	Warning bool
}

type view struct {
	Name    string `json:"name"`
	Error   string `json:"error,omitempty"`
	Warning string `json:"warning,omitempty"`
	Fix     string `json:"fix,omitempty"`
}

// Register adds the route. It needs the secret, since the errors name hosts and users.
func Register(router gin.IRouter, secret string, stores []Store) {
	router.GET("/health/stores", rest.RequireGatewaySecret(secret), func(c *gin.Context) {
		ctx, cancel := context.WithTimeout(c.Request.Context(), timeout)
		defer cancel()
		views := make([]view, len(stores))
		var tries sync.WaitGroup
		for n, store := range stores {
			tries.Go(func() { views[n] = store.describe(store.Try(ctx)) })
		}
		tries.Wait()
		c.JSON(http.StatusOK, gin.H{"stores": views})
	})
}

func (s Store) describe(err error) view {
	if err == nil {
		return view{Name: s.Name}
	}
	message := strings.Join(strings.Fields(err.Error()), " ")
	if _, untrusted := errors.AsType[x509.UnknownAuthorityError](err); untrusted {
		return view{Name: s.Name, Error: message, Fix: "add the CA of the server's certificate to the chart's caBundle"}
	}
	for _, cause := range s.Causes {
		if !errors.Is(err, cause.Err) {
			continue
		}
		if cause.Warning {
			return view{Name: s.Name, Warning: message, Fix: cause.Fix}
		}
		return view{Name: s.Name, Error: message, Fix: cause.Fix}
	}
	return view{Name: s.Name, Error: message}
}
