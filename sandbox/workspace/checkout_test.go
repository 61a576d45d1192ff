package workspace

import "testing"

func TestAPodIsCurrentOnlyWhileAPullHasNothingToDo(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	s := w.restore()
	isCurrent := func() bool { return w.store.IsCurrent(t.Context(), w.task, s.state) }
	equal(t, "a new task", isCurrent(), true)

	for _, c := range []struct {
		news string
		make func()
	}{
		{"a first supply", func() { w.python.Commit(files{"supplied": "1"}) }},
		{"a later supply", func() { w.python.Commit(files{"supplied": "2"}) }},
		{"an upload without a pod", func() { w.edit(files{"uploaded": "1"}) }},
		{"a commit whose State was lost", func() {
			before := s.state
			s.write(files{"own": "1"})
			s.commit()
			s.state = before
		}},
	} {
		c.make()
		equal(t, "after "+c.news, isCurrent(), false)
		s.pull()
		equal(t, "after pulling "+c.news, isCurrent(), true)
	}

	w.upgrading.Store(true)
	equal(t, "beside a manager of the first release", isCurrent(), false)
	w.upgrading.Store(false)

	later := w.restore()
	later.write(files{"own": "2"})
	later.commit()
	equal(t, "after a later pod's commit", isCurrent(), false)
}
