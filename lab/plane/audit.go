package plane

import "net/http"

const (
	auditPolicyFile = "audit-policy.yaml"
	auditHookFile   = "audit.kubeconfig"

	auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
rules:
  - {level: None, users: [` + string(Simulator) + `]}
  - {level: Request, verbs: [create], resources: [{resources: [pods/eviction]}]}
  - {level: Request, verbs: [delete], resources: [{resources: [pods]}]}
  - {level: RequestResponse, verbs: [create, delete], resources: [{group: karpenter.sh, resources: [nodeclaims]}]}
`
)

// Audit sends the API server's audit events for evictions, pod deletions and NodeClaims to
// handler, until Reset. The server waits for the handler, both before it acts and after.
func (p *Plane) Audit(handler http.Handler) { p.auditor.Store(&handler) }

func (p *Plane) relayAudit(w http.ResponseWriter, r *http.Request) {
	if handler := p.auditor.Load(); handler != nil {
		(*handler).ServeHTTP(w, r)
	}
}
