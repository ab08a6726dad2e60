package snapshot

import (
	"encoding/json"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// kubectlFields returns the managed fields that kubectl has written, under names such as kubectl-label and kubectl-edit.
func kubectlFields(all []metav1.ManagedFieldsEntry) []metav1.ManagedFieldsEntry {
	var kept []metav1.ManagedFieldsEntry
	for _, entry := range all {
		if strings.HasPrefix(entry.Manager, "kubectl") && entry.FieldsV1 != nil && entry.Time != nil {
			kept = append(kept, entry)
		}
	}
	return kept
}

// KubectlLabels returns the keys of a node's labels that were set with kubectl, and when it last wrote to the node in that way.
func KubectlLabels(node *corev1.Node) map[string]time.Time {
	var keys map[string]time.Time
	for _, entry := range kubectlFields(node.ManagedFields) {
		var fields struct {
			Metadata struct {
				Labels map[string]struct{} `json:"f:labels"`
			} `json:"f:metadata"`
		}
		if err := json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields); err != nil {
			continue // The API server writes these, so this is a format that we do not know.
		}
		for field := range fields.Metadata.Labels {
			if key, isLabel := strings.CutPrefix(field, "f:"); isLabel {
				if keys == nil {
					keys = map[string]time.Time{}
				}
				keys[key] = entry.Time.Time
			}
		}
	}
	return keys
}
