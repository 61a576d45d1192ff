package lifecycle

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5/pgxpool"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/internal/postgres"
	"github.com/agentarea/pilotlight/knative/instance"
	"github.com/agentarea/pilotlight/knative/platform"
	"github.com/agentarea/pilotlight/knative/spec"
	"github.com/agentarea/pilotlight/knative/store"
	"github.com/agentarea/pilotlight/test/ensure"
	"github.com/agentarea/pilotlight/test/pgtest"
)

var must = ensure.NoError

const waitTimeout = 30 * time.Second

func TestMain(m *testing.M) { pgtest.Main(m) }

// isolation is the one part that would need a cluster.
type isolation struct {
	instance.Isolation
	failure error
}

func (i isolation) Check() error { return i.failure }

// world is a Service on a database of its own, with no reconciler.
type world struct {
	*Service
	t    *testing.T
	pool *pgxpool.Pool
	db   postgres.DB
}

func newWorld(t *testing.T) *world {
	pool, err := postgres.Connect(t.Context(), pgtest.New(t).URL)
	must(t, err)
	t.Cleanup(pool.Close)
	records, err := store.Open(t.Context(), pool)
	must(t, err)
	return &world{t: t, pool: pool, db: postgres.New(pool, waitTimeout), Service: &Service{
		Log: slog.New(slog.DiscardHandler), Store: records, Platform: platform.Tables{Pool: pool},
		Isolation: isolation{}, Settings: config.Instances{MaxPods: 100},
	}}
}

// newPlatformWorld also has the Python API's tables, with one row that is never started.
func newPlatformWorld(t *testing.T) *world {
	w := newWorld(t)
	schema, err := os.ReadFile("../../test/fixtures/platform-schema.sql")
	must(t, err)
	must(t, w.db.Exec(t.Context(), string(schema)))
	w.addRow("idle")
	return w
}

func (w *world) addRow(image string) (id string) {
	w.t.Helper()
	id = uuid.NewString()
	must(w.t, w.db.Exec(w.t.Context(), `INSERT INTO mcp_server_instances (id, name, workspace_id, json_spec)
		VALUES ($1, 'Row', 'w', json_build_object('image', $2::text))`, id, image))
	return id
}

func (w *world) startRow(image string) (id string) {
	w.t.Helper()
	id = w.addRow(image)
	must(w.t, w.start(id))
	return id
}

func (w *world) editRow(id, jsonSpec string) {
	w.t.Helper()
	must(w.t, w.db.Exec(w.t.Context(), `UPDATE mcp_server_instances SET json_spec = $2 WHERE id = $1`, id, jsonSpec))
}

func (w *world) deleteRow(id string) {
	w.t.Helper()
	must(w.t, w.db.Exec(w.t.Context(), `DELETE FROM mcp_server_instances WHERE id = $1`, id))
}

func request(id, image string) spec.Create {
	return spec.Create{
		ID: id, Name: id, ServiceName: id, WorkspaceID: "w",
		Spec: spec.Spec{Type: spec.Docker, Image: image, Port: spec.DefaultPort},
	}
}

func (w *world) create(image string) (id string) {
	w.t.Helper()
	created, err := w.Create(w.t.Context(), request(uuid.NewString(), image))
	must(w.t, err)
	return created.ID
}

func (w *world) start(id string) error {
	_, err := w.Start(w.t.Context(), id)
	return err
}

func (w *world) put(id, image string) error {
	update, err := spec.ParseUpdate(id, []byte(`{"image": "`+image+`"}`))
	if err != nil {
		return err
	}
	return w.Update(w.t.Context(), id, update)
}

// markStopped is a Stop that does not wait for the reconciler.
func (w *world) markStopped(id string) {
	w.t.Helper()
	_, err := w.Store.Update(w.t.Context(), id, func(i *instance.Instance) error {
		i.Stopped = true
		return nil
	})
	must(w.t, err)
}

// expect compares an instance with "gone", its image, or its image and " stopped".
func (w *world) expect(id, want string) {
	w.t.Helper()
	got := "gone"
	if i, err := w.Store.Get(w.t.Context(), id); !errors.Is(err, store.ErrNotFound) {
		must(w.t, err)
		got = i.Spec.Image
		if i.Stopped {
			got += " stopped"
		}
	}
	if got != want {
		w.t.Errorf("the instance is %q, want %q", got, want)
	}
}

// overtake holds an instance's lock until slow waits for it, and makes a change first.
// So whatever slow read before it asked for the lock is out of date. It returns slow's error.
func (w *world) overtake(id string, slow func() error, change func(context.Context, store.Record) error) error {
	w.t.Helper()
	result := make(chan error, 1)
	_, err := w.Store.WithLock(w.t.Context(), id, func(ctx context.Context, record store.Record) error {
		go func() { result <- slow() }()
		err := await(ctx, waitTimeout, func(ctx context.Context) (bool, error) {
			return postgres.Value[bool](ctx, w.db, `SELECT EXISTS (
				SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory')`)
		})
		if err != nil {
			return err
		}
		return change(ctx, record)
	})
	must(w.t, err)
	return <-result
}

func edit(change func(*instance.Instance)) func(context.Context, store.Record) error {
	return func(ctx context.Context, record store.Record) error {
		i, err := record.Get(ctx)
		if err != nil {
			return err
		}
		change(i)
		return record.Save(ctx, i)
	}
}

func deleteRecord(ctx context.Context, record store.Record) error { return record.Delete(ctx) }

// sync is the first of a manager that has just started.
func (w *world) sync(ctx context.Context) error {
	return w.syncFrom(ctx, &walks{pageSize: syncPageSize})
}

// beginUpgrade runs gateway pods of two releases side by side, until finish is called.
func (w *world) beginUpgrade() (finish func()) {
	w.t.Helper()
	pods := w.Kube.CoreV1().Pods(w.Owner.Installation)
	for _, release := range []string{"old", "new"} {
		_, err := pods.Create(w.t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: release, Labels: map[string]string{
				"app.kubernetes.io/name": "pilotlight", "app.kubernetes.io/component": "gateway",
			}},
			Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "gateway", Image: release}}},
		}, metav1.CreateOptions{})
		must(w.t, err)
	}
	return func() { must(w.t, pods.Delete(w.t.Context(), "old", metav1.DeleteOptions{})) }
}

func (w *world) get(id string) *instance.Instance {
	i, err := w.Store.Get(w.t.Context(), id)
	must(w.t, err)
	return i
}
