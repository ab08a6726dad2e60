package karpenter

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/text"
)

// usage counts claims against a pool's limits. Karpenter checks those only for claims of its own
// making. Unlike it, we count a launched claim until it is gone, as its machine runs until then.
type usage struct {
	np   *nodePool
	used corev1.ResourceList
	// shapes has one launched claim of each instance type, the smallest first. They are all that
	// tidegate knows of the cloud's catalogue.
	shapes []*nodeClaim
}

// newUsage returns a usage that has counted nothing yet.
func newUsage(np *nodePool, claims []*nodeClaim) *usage {
	byType := map[string]*nodeClaim{}
	for _, c := range claims {
		if c.launched() {
			byType[c.Labels[corev1.LabelInstanceTypeStable]] = c
		}
	}
	u := &usage{np: np, used: corev1.ResourceList{}}
	allowed := np.requirements()
	for _, name := range slices.Sorted(maps.Keys(byType)) {
		if allowed.allowMachine(byType[name].Labels, np) {
			u.shapes = append(u.shapes, byType[name])
		}
	}
	slices.SortStableFunc(u.shapes, func(a, b *nodeClaim) int {
		x, y := a.Status.Capacity, b.Status.Capacity
		return cmp.Or(x.Cpu().Cmp(*y.Cpu()), x.Memory().Cmp(*y.Memory()))
	})
	return u
}

// add counts a claim, unless it has been deleted before it launched. Such a claim has no machine, and must not
// keep the next zone from being tried.
func (u *usage) add(c *nodeClaim) {
	if !c.live() && !c.launched() {
		return
	}
	size := c.Status.Capacity
	if !c.launched() {
		size = u.estimate(c.Spec.Resources.Requests)
	}
	addTo(u.used, oneNode(size))
}

// estimate returns the likely capacity of a machine for these requests.
func (u *usage) estimate(requests corev1.ResourceList) corev1.ResourceList {
	for _, shape := range u.shapes {
		if fits(requests, shape.Status.Allocatable) {
			return shape.Status.Capacity
		}
	}
	return requests
}

// exceeded describes a limit that the counted claims and extra would pass, or returns "".
func (u *usage) exceeded(extra corev1.ResourceList) string {
	for _, name := range u.limited() {
		total := u.used[name].DeepCopy()
		total.Add(extra[name])
		if total.Cmp(u.np.Spec.Limits[name]) > 0 {
			return u.describe(name)
		}
	}
	return ""
}

// tooLarge returns the known instance types of which one more would pass a limit.
func (u *usage) tooLarge() []string {
	var names []string
	for _, shape := range u.shapes {
		if u.exceeded(oneNode(shape.Status.Capacity)) != "" {
			names = append(names, shape.Labels[corev1.LabelInstanceTypeStable])
		}
	}
	return names
}

// ceiling counts in the pool's smallest machines. Launch checks again for the size that it needs.
func (u *usage) ceiling() pool.Bound {
	bound, size := pool.Bound{Room: math.MaxInt32, Limit: "no limits"}, oneNode(u.estimate(nil))
	for _, name := range u.limited() {
		limit, used, each := u.np.Spec.Limits[name], u.used[name], size[name]
		room := math.MaxInt32 - 1
		if left := limit.AsApproximateFloat64() - used.AsApproximateFloat64(); left < 0 {
			room = 0
		} else if each.Sign() > 0 {
			room = int(min(left/each.AsApproximateFloat64(), float64(room)))
		}
		if room >= bound.Room {
			continue
		}
		raised := used.DeepCopy()
		raised.Add(each)
		if limit.Cmp(used) > 0 {
			raised.Add(limit)
			raised.Sub(used)
		}
		bound = pool.Bound{
			Room: room, Limit: u.describe(name),
			Remedy: "raise the limit: " + u.np.patchCommand(fmt.Sprintf(`--type=merge -p %s`,
				text.Shell(fmt.Sprintf(`{"spec":{"limits":{%q:%q}}}`, name, raised.String())))),
		}
	}
	return bound
}

func (u *usage) limited() []corev1.ResourceName { return slices.Sorted(maps.Keys(u.np.Spec.Limits)) }

func (u *usage) describe(name corev1.ResourceName) string {
	limit, used := u.np.Spec.Limits[name], u.used[name]
	return fmt.Sprintf("limits.%s is %s, with %s in use", name, &limit, &used)
}

// oneNode returns what a machine of this capacity counts towards limits.
func oneNode(capacity corev1.ResourceList) corev1.ResourceList {
	size := corev1.ResourceList{nodeCount: *resource.NewQuantity(1, resource.DecimalSI)}
	addTo(size, capacity)
	return size
}

func addTo(total, more corev1.ResourceList) {
	for name, quantity := range more {
		if !quantity.IsZero() {
			sum := total[name].DeepCopy()
			sum.Add(quantity)
			total[name] = sum
		}
	}
}

func fits(requests, room corev1.ResourceList) bool {
	for name, quantity := range requests {
		if quantity.Cmp(room[name]) > 0 {
			return false
		}
	}
	return true
}
