package spec

import (
	"fmt"
	"strings"

	"github.com/tidegate/tidegate/internal/api/input"
)

// Set is one StatefulSet and the size that it should reach.
type Set struct {
	// Name is the StatefulSet's NAME or, where an operator owns it, solrcloud/NAME,
	// elasticsearch/NAME/NODESET, or RESOURCE[.GROUP]/NAME for any owner with a scale subresource.
	Name string `json:"name" input:"required"`
	// Replicas is the size to reach.
	Replicas int `json:"replicas" input:"required"`
	// Quorum marks voting members: they go one at a time, and never so that the majority is lost.
	Quorum bool `json:"quorum,omitempty"`
}

// Target is the object through which a set is resized.
type Target struct {
	// Resource is empty for a plain StatefulSet. Otherwise it is SolrCloud, Elasticsearch, or what
	// the user typed in lower case, which may be a singular, plural or short name.
	Resource string
	// Group is the API group, if the user gave one and Resource is not one of the constants.
	Group string
	Name  string
	// NodeSet is given for Elasticsearch only.
	NodeSet string
}

// The owners that are known by name, as values of Target.Resource.
const (
	SolrCloud     = "solrcloud"
	Elasticsearch = "elasticsearch"
)

// Target returns the parts of a decoded set's name.
func (s Set) Target() Target {
	target, _ := parseTarget(s.Name) // Decode has refused a bad name.
	return target
}

// String returns the target as a Set's name.
func (t Target) String() string {
	switch {
	case t.Resource == "":
		return t.Name
	case t.NodeSet != "":
		return t.Resource + "/" + t.Name + "/" + t.NodeSet
	case t.Group != "":
		return t.Resource + "." + t.Group + "/" + t.Name
	}
	return t.Resource + "/" + t.Name
}

func parseTarget(name string) (Target, error) {
	parts := strings.Split(name, "/")
	if len(parts) == 1 {
		return Target{Name: name}, input.CheckName(name)
	}
	parts[0] = strings.ToLower(parts[0])
	for _, part := range parts {
		if err := input.CheckName(part); err != nil {
			return Target{}, err
		}
	}
	target := Target{Name: parts[1]}
	resource, group, _ := strings.Cut(parts[0], ".")
	in := func(known string) bool { return group == "" || group == known }
	switch {
	case in("apps") && (resource == "sts" || resource == "statefulset" || resource == "statefulsets"):
	case in("solr.apache.org") && (resource == SolrCloud || resource == "solrclouds"):
		target.Resource = SolrCloud
	case in("elasticsearch.k8s.elastic.co") && (resource == Elasticsearch || resource == "elasticsearches" || resource == "es"):
		if len(parts) != 3 {
			return Target{}, fmt.Errorf("%s must name one node set, as elasticsearch/NAME/NODESET", input.Quote(name))
		}
		return Target{Resource: Elasticsearch, Name: parts[1], NodeSet: parts[2]}, nil
	default:
		target.Resource, target.Group = resource, group
	}
	if len(parts) != 2 {
		return Target{}, fmt.Errorf("expected NAME, RESOURCE[.GROUP]/NAME or elasticsearch/NAME/NODESET, not %s", input.Quote(name))
	}
	return target, nil
}
