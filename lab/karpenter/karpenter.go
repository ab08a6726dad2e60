// Package karpenter runs the real Karpenter, on a stand-in cloud, against the lab's control plane.
package karpenter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/plane"
	"github.com/tidegate/tidegate/lab/proc"
)

// The cloud's instance types. Pools begin with Large alone, which has Config.NodeCPU.
const (
	Small  = "lab.small"
	Large  = "lab.large"
	XLarge = "lab.xlarge"
)

// Config describes a Karpenter.
type Config struct {
	// Dir takes its files and its log, and Tools holds its program.
	Dir, Tools string
	Plane      *plane.Plane
	// Cloud decides, by its faults, which launches fail.
	Cloud   *cloud.Cloud
	Zones   []string
	NodeCPU int
	// Boot is the time from a launch until the Node registers. It is rounded up to whole seconds.
	Boot time.Duration
}

func (c Config) log() string { return filepath.Join(c.Dir, "karpenter.log") }

// Karpenter is a running controller.
type Karpenter struct {
	// Pools and Claims act as the lab itself, which the referee does not watch.
	Pools, Claims dynamic.ResourceInterface

	config  Config
	classes dynamic.ResourceInterface
	process *proc.Process
	stop    func()
	failing atomic.Bool
}

// Start builds the controller if need be, and runs it. It has no pools until AddPools.
func Start(ctx context.Context, config Config) (*Karpenter, error) {
	program, err := Build(ctx, config.Tools)
	if err != nil {
		return nil, err
	}
	client, err := dynamic.NewForConfig(config.Plane.Config(plane.Simulator))
	if err != nil {
		return nil, fmt.Errorf("make a client for Karpenter's kinds: %w", err)
	}
	api := schema.GroupVersion{Group: "karpenter.sh", Version: "v1"}
	k := &Karpenter{
		config: config, Pools: client.Resource(api.WithResource("nodepools")), Claims: client.Resource(api.WithResource("nodeclaims")),
		classes: client.Resource(schema.GroupVersionResource{Group: "karpenter.kwok.sh", Version: "v1alpha1", Resource: "kwoknodeclasses"}),
	}
	kubeconfig, types := filepath.Join(config.Dir, "karpenter.kubeconfig"), filepath.Join(config.Dir, "instance-types.json")
	if err := errors.Join(config.Plane.WriteKubeconfig(kubeconfig, plane.Karpenter), os.WriteFile(types, config.catalogue(), 0o600)); err != nil {
		return nil, fmt.Errorf("write Karpenter's files: %w", err)
	}
	capacity, err := proc.Serve(http.HandlerFunc(k.serveCapacity))
	if err != nil {
		return nil, err
	}
	k.stop = capacity.Close
	k.process, err = proc.Start(ctx, proc.Spec{
		Path: program,
		Args: []string{"--disable-leader-election", "--feature-gates=StaticCapacity=true", "--instance-types-file-path=" + types},
		Env:  []string{"KUBECONFIG=" + kubeconfig, "LAB_CAPACITY_URL=" + capacity.URL, "KUBE_FEATURE_WatchListClient=false"},
		Log:  config.log(),
		Ready: func(ctx context.Context) error {
			for _, kind := range []dynamic.ResourceInterface{k.Pools, k.Claims, k.classes} {
				if _, err := kind.List(ctx, metav1.ListOptions{}); err != nil {
					return err
				}
			}
			return nil
		},
	})
	if err != nil {
		k.Close()
		return nil, err
	}
	return k, nil
}

// Close ends the controller.
func (k *Karpenter) Close() {
	k.process.Kill()
	k.stop()
}

// SetFailing makes every launch fail with an error that Karpenter retries, or work again.
func (k *Karpenter) SetFailing(on bool) { k.failing.Store(on) }

// serveCapacity tells the controller's cloud whether a launch would work.
func (k *Karpenter) serveCapacity(w http.ResponseWriter, r *http.Request) {
	switch zone := r.FormValue("zone"); {
	case k.config.Cloud.Outage(zone) || k.failing.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprintf(w, "the cloud does not answer in %s", zone)
	case k.config.Cloud.NoCapacity(zone):
		w.WriteHeader(http.StatusInsufficientStorage)
		fmt.Fprintf(w, "there is no %s to be had in %s", r.FormValue("type"), zone)
	}
}

// catalogue returns the instance types in the form that kwok reads.
func (c Config) catalogue() []byte {
	type offering struct {
		Price        float64
		Requirements []corev1.NodeSelectorRequirement
	}
	type instanceType struct {
		Name, Architecture string
		OperatingSystems   []string
		Resources          struct {
			CPU    string `json:"cpu"`
			Memory string `json:"memory"`
		}
		Offerings []offering
	}
	var types []instanceType
	for _, size := range []struct {
		name string
		cpus int
	}{{Small, (c.NodeCPU + 1) / 2}, {Large, c.NodeCPU}, {XLarge, 2 * c.NodeCPU}} {
		t := instanceType{Name: size.name, Architecture: "amd64", OperatingSystems: []string{"linux"}}
		t.Resources.CPU, t.Resources.Memory = strconv.Itoa(size.cpus), fmt.Sprintf("%dGi", 4*size.cpus)
		for _, zone := range c.Zones {
			t.Offerings = append(t.Offerings, offering{float64(size.cpus), []corev1.NodeSelectorRequirement{
				in(corev1.LabelTopologyZone, zone), in("topology.k8s.aws/zone-id", cloud.ZoneID(zone)), in("karpenter.sh/capacity-type", "on-demand"),
			}})
		}
		types = append(types, t)
	}
	encoded, _ := json.Marshal(types) // These types always encode.
	return encoded
}

func in(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}
