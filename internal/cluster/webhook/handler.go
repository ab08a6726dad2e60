package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"go.uber.org/zap"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/internal/decide/steer"
)

// largestReview leaves room around the API server's limit of 3 MiB for an object.
const largestReview = 4 << 20

type handler struct{ Config }

// ServeHTTP answers an AdmissionReview on any path.
func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, largestReview)).Decode(&review)
	if err == nil && review.Request == nil {
		err = errors.New("it has no request")
	}
	if err != nil {
		http.Error(w, "read the AdmissionReview: "+err.Error(), http.StatusBadRequest)
		return
	}
	ctx, cancel := context.WithTimeout(r.Context(), patience)
	defer cancel()
	review.Request, review.Response = nil, h.answer(ctx, review.Request)
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(review); err != nil {
		h.Logger.Warn("could not answer the API server", zap.Error(err))
	}
}

func (h *handler) answer(ctx context.Context, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	response := &admissionv1.AdmissionResponse{UID: request.UID, Allowed: true}
	if request.Operation != admissionv1.Create || request.SubResource != "" || request.Resource.Group != corev1.GroupName {
		return response
	}
	var changes patch
	var err error
	switch own := request.Namespace == h.Namespace; {
	case request.Resource.Resource == "pods" && !own:
		changes, err = h.admit(ctx, request)
		if err != nil {
			h.Logger.Warn("admitted a pod unchanged", zap.String("namespace", request.Namespace), zap.String("pod", request.Name), zap.Error(err))
		}
	case request.Resource.Resource == "configmaps" && own && request.Name == probeName:
		verdict := probeReady
		if _, err := ledgerstore.OrEmpty(h.Ledger(ctx)); err != nil {
			verdict = err.Error()
		}
		changes = add(nil, "/data", map[string]string{probeKey: verdict})
	}
	if len(changes) > 0 {
		response.Patch, _ = json.Marshal(changes) // Its values are already JSON.
		response.PatchType = new(admissionv1.PatchTypeJSONPatch)
	}
	return response
}

func (h *handler) admit(ctx context.Context, request *admissionv1.AdmissionRequest) (patch, error) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace}}
	if err := json.Unmarshal(request.Object.Raw, pod); err != nil {
		return nil, fmt.Errorf("decode the pod: %w", err)
	}
	steered, err := h.decide(ctx, pod)
	if err != nil || steered == pod {
		return nil, err
	}
	h.Logger.Info("steered a pod", zap.String("namespace", pod.Namespace), zap.String("pod", pod.Name),
		zap.String("generateName", pod.GenerateName), zap.String("change", steered.Annotations[steer.Annotation]))
	return difference(pod, steered), nil
}
