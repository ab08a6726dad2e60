package workload

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/tidegate/tidegate/lab/kubelet"
)

const pollPeriod = 200 * time.Millisecond

// Deploy creates objects built by this package and waits until they are ready.
func Deploy(ctx context.Context, client kubernetes.Interface, objects ...metav1.Object) error {
	if err := Create(ctx, client, objects...); err != nil {
		return err
	}
	return WaitReady(ctx, client, objects...)
}

// Create creates objects built by this package, and their namespaces.
func Create(ctx context.Context, client kubernetes.Interface, objects ...metav1.Object) error {
	for _, object := range objects {
		if err := create(ctx, client, object); err != nil {
			return fmt.Errorf("create %s: %w", describe(object), err)
		}
	}
	return nil
}

func create(ctx context.Context, client kubernetes.Interface, object metav1.Object) (err error) {
	namespace, options := object.GetNamespace(), metav1.CreateOptions{}
	if namespace != metav1.NamespaceDefault {
		_, err = client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, options)
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
	}
	switch object := object.(type) {
	case *appsv1.Deployment:
		_, err = client.AppsV1().Deployments(namespace).Create(ctx, object, options)
	case *appsv1.StatefulSet:
		_, err = client.AppsV1().StatefulSets(namespace).Create(ctx, object, options)
	case *appsv1.DaemonSet:
		_, err = client.AppsV1().DaemonSets(namespace).Create(ctx, object, options)
	case *batchv1.Job:
		_, err = client.BatchV1().Jobs(namespace).Create(ctx, object, options)
	case *corev1.Pod:
		_, err = client.CoreV1().Pods(namespace).Create(ctx, object, options)
	case *policyv1.PodDisruptionBudget:
		_, err = client.PolicyV1().PodDisruptionBudgets(namespace).Create(ctx, object, options)
	default:
		err = errUnknownKind
	}
	return err
}

var errUnknownKind = errors.New("the lab builds no such kind")

// WaitReady waits until each workload has all its pods ready, and each PDB has counted the ready ones.
func WaitReady(ctx context.Context, client kubernetes.Interface, objects ...metav1.Object) error {
	for _, object := range objects {
		err := wait.PollUntilContextCancel(ctx, pollPeriod, true, func(ctx context.Context) (bool, error) {
			return ready(ctx, client, object)
		})
		if err != nil {
			return fmt.Errorf("wait for %s: %w", describe(object), err)
		}
	}
	return nil
}

func ready(ctx context.Context, client kubernetes.Interface, object metav1.Object) (bool, error) {
	namespace, name, options := object.GetNamespace(), object.GetName(), metav1.GetOptions{}
	switch object.(type) {
	case *appsv1.Deployment:
		o, err := client.AppsV1().Deployments(namespace).Get(ctx, name, options)
		return err == nil && o.Status.ObservedGeneration == o.Generation && o.Status.ReadyReplicas == *o.Spec.Replicas, err
	case *appsv1.StatefulSet:
		o, err := client.AppsV1().StatefulSets(namespace).Get(ctx, name, options)
		return err == nil && o.Status.ObservedGeneration == o.Generation && o.Status.ReadyReplicas == *o.Spec.Replicas, err
	case *appsv1.DaemonSet:
		o, err := client.AppsV1().DaemonSets(namespace).Get(ctx, name, options)
		return err == nil && o.Status.ObservedGeneration == o.Generation && o.Status.NumberReady == o.Status.DesiredNumberScheduled, err
	case *batchv1.Job:
		o, err := client.BatchV1().Jobs(namespace).Get(ctx, name, options)
		return err == nil && o.Status.Ready != nil && *o.Status.Ready > 0, err
	case *corev1.Pod:
		o, err := client.CoreV1().Pods(namespace).Get(ctx, name, options)
		return err == nil && kubelet.PodReady(o), err
	case *policyv1.PodDisruptionBudget:
		o, err := client.PolicyV1().PodDisruptionBudgets(namespace).Get(ctx, name, options)
		if err != nil {
			return false, err
		}
		return counted(ctx, client, o)
	}
	return false, errUnknownKind
}

func counted(ctx context.Context, client kubernetes.Interface, pdb *policyv1.PodDisruptionBudget) (bool, error) {
	pods, err := client.CoreV1().Pods(pdb.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(pdb.Spec.Selector)})
	if err != nil {
		return false, err
	}
	var healthy int32
	for i := range pods.Items {
		if pod := &pods.Items[i]; pod.DeletionTimestamp == nil && kubelet.PodReady(pod) {
			healthy++
		}
	}
	return pdb.Status.ObservedGeneration == pdb.Generation && pdb.Status.CurrentHealthy == healthy, nil
}

func describe(object metav1.Object) string {
	return fmt.Sprintf("%T %s/%s", object, object.GetNamespace(), object.GetName())
}
