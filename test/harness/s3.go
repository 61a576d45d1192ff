package harness

import (
	"github.com/agentarea/pilotlight/config"
	"github.com/agentarea/pilotlight/test/s3test"
)

func (s *Stack) s3Settings() config.S3 {
	return config.S3{
		Endpoint: s.Vars["SANDBOX_WORKSPACE_S3_ENDPOINT"], Bucket: s.Vars["SANDBOX_WORKSPACE_S3_BUCKET"],
		Prefix: s.Vars["SANDBOX_WORKSPACE_S3_PREFIX"], Region: s.Vars["SANDBOX_WORKSPACE_S3_REGION"],
		AccessKeyID: s.Vars["AWS_ACCESS_KEY_ID"], SecretAccessKey: s.Vars["AWS_SECRET_ACCESS_KEY"],
	}
}

// Python returns the Python API's side of the task's workspace in S3.
func (k *Task) Python() *s3test.Python {
	return s3test.NewPython(k.t, k.stack.s3Settings(), k.WorkspaceID, k.ID)
}

// StoredKeys names everything in the task's folder in S3.
func (k *Task) StoredKeys() []string {
	k.t.Helper()
	return s3test.Stored(k.t, k.stack.s3Settings(), "workspaces/"+k.WorkspaceID+"/tasks/"+k.ID+"/")
}
