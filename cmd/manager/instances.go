package main

import (
	"context"

	"k8s.io/apimachinery/pkg/types"
	servingclient "knative.dev/serving/pkg/client/clientset/versioned"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/installation"
	"github.com/agentarea/pilotlight/knative/allow"
	"github.com/agentarea/pilotlight/knative/api"
	"github.com/agentarea/pilotlight/knative/events"
	"github.com/agentarea/pilotlight/knative/image"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/lifecycle"
	"github.com/agentarea/pilotlight/knative/packages"
	"github.com/agentarea/pilotlight/knative/platform"
	"github.com/agentarea/pilotlight/knative/reconciler"
	"github.com/agentarea/pilotlight/knative/resources"
	"github.com/agentarea/pilotlight/knative/secrets"
	"github.com/agentarea/pilotlight/knative/store"
)

func (m *manager) startInstances(ctx context.Context, isolation guard) (*lifecycle.Service, error) {
	records, err := store.Open(ctx, m.pool)
	if err != nil {
		return nil, err
	}
	serving, err := servingclient.NewForConfig(m.cluster)
	if err != nil {
		return nil, err
	}
	if hibernation := &m.settings.Instances.Hibernation; !hibernation.Chosen {
		began, err := installation.Began(ctx, m.pool)
		if err != nil {
			return nil, err
		}
		if began > installation.First {
			hibernation.MaxServices = config.DefaultMaxServices
		}
	}
	images := image.NewResolver(isolation.dialer.Transport())
	images.Cloud = m.cloud
	instances := &lifecycle.Service{
		Log:       m.log,
		Store:     records,
		Platform:  platform.Tables{Pool: m.pool},
		Kube:      m.kube,
		Serving:   serving,
		Images:    images,
		Secrets:   secrets.NewResolver(m.settings.Platform.Secrets, m.pool),
		Allowed:   allow.Lists(m.settings.Platform.Allowed),
		Isolation: isolation,
		Owner:     m.owner,
		Settings:  m.settings.Instances,
	}
	announce, err := m.startEvents(ctx, instances)
	if err != nil {
		return nil, err
	}
	build := resources.Builder{Owner: m.owner, Settings: m.settings.Instances}
	controller := reconciler.New(reconciler.Parts{
		Log:           m.log,
		Store:         records,
		Kube:          m.kube,
		Serving:       serving,
		Images:        instances.Images,
		Secrets:       instances.Secrets,
		Allowed:       instances.Allowed,
		Build:         build,
		Installer:     packages.Installer{Kube: m.kube, Build: build, Attested: isolation.Recheck},
		Isolation:     isolation,
		ContextSecret: m.settings.GatewaySecret,
		Announce:      announce,
	})
	m.measureInstances(controller)
	m.loops.Go(func() error { return controller.Run(ctx) })
	m.loop(func() { instances.Follow(ctx, m.settings.Platform.SyncInterval) })
	m.loop(func() {
		instances.KeepBudget(ctx, func() bool { return controller.IsLeaderFor(types.NamespacedName{}) })
	})
	api.New(m.log, instances, controller.CurrentOutput, m.settings).Register(m.router)
	return instances, nil
}

func (m *manager) startEvents(ctx context.Context, instances *lifecycle.Service) (announce func(*instance.Instance, instance.Status), err error) {
	if m.settings.Platform.RedisURL == "" {
		return func(*instance.Instance, instance.Status) {}, nil
	}
	client, err := events.Connect(m.settings.Platform.RedisURL)
	if err != nil {
		return nil, err
	}
	publisher := events.NewPublisher(m.log, client, m.settings.PublicURL)
	m.loop(func() { publisher.Run(ctx) })
	m.loop(func() {
		events.Consumer{Log: m.log, Redis: client, Lifecycle: instances, Publisher: publisher}.Run(ctx)
	})
	return publisher.Announce, nil
}
