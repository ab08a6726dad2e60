package input

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
)

const maxSelector = 4096

// 010 is left out because YAML readers disagree on whether it is 8 or 10, and 1.000
// because much of the world means a thousand by it.
var wholeNumber = regexp.MustCompile(`^([-+]?(?:0|0?[1-9]|[1-9][0-9]+))(?:\.00?)?$`)

// Int reads a whole number in decimal that fits 32 bits, as every count in Kubernetes does.
func Int(word string) (int, error) {
	match := wholeNumber.FindStringSubmatch(strings.TrimSpace(word))
	if match == nil {
		return 0, fmt.Errorf("expected a whole number, not %s", Quote(word))
	}
	n, err := strconv.ParseInt(match[1], 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%s is out of range; the limit is %d", Quote(word), math.MaxInt32)
	}
	return int(n), nil
}

func boolean(word string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(word)) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("expected true or false, not %s", Quote(word))
}

// Selector reads a label selector as kubectl takes it. An empty one is refused: it would match
// everything, and is usually a template's variable that was not set.
func Selector(word string) (labels.Selector, error) {
	if len(word) > maxSelector {
		return nil, fmt.Errorf("the selector is longer than the limit of %d characters", maxSelector)
	}
	selector, err := labels.Parse(word)
	if err != nil || selector.Empty() {
		return nil, fmt.Errorf(`expected a label selector, such as "team=search" or "tier in (a,b),!spot", not %s`, Quote(word))
	}
	return selector, nil
}

// CheckName refuses what no Kubernetes node, pod, workload or Secret can be called.
func CheckName(name string) error {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return fmt.Errorf("%s is not a Kubernetes name, which has up to 253 lower-case letters, digits, dashes and dots", Quote(name))
	}
	return nil
}
