package engines

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

const (
	absent       = "_absent_"
	maxNonVoters = 10
)

// object is JSON that is only ever written.
type object = map[string]any

type nonVoter struct {
	ID   string `json:"node_id"`
	Name string `json:"node_name"`
}

func nodeID(node string) string {
	if node == "" {
		return ""
	}
	return "id-" + node
}

func (s *StandIn) api() http.Handler {
	mux := http.NewServeMux()
	for pattern, answer := range map[string]func(*http.Request) (object, error){
		"GET /_cluster/state/{parts}":               s.getState,
		"GET /_nodes":                               s.getNodes,
		"GET /_cluster/settings":                    s.getSettings,
		"PUT /_cluster/settings":                    s.putSettings,
		"POST /_cluster/allocation/explain":         s.explain,
		"POST /_cluster/voting_config_exclusions":   s.addNonVoters,
		"DELETE /_cluster/voting_config_exclusions": s.clearNonVoters,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			defer s.lock()()
			status, reply, err := http.StatusServiceUnavailable, object(nil), errors.New("no cluster manager is elected")
			if len(s.voters()) > 0 {
				status = http.StatusBadRequest
				reply, err = answer(r)
			}
			w.Header().Set("Content-Type", "application/json")
			if err != nil {
				w.WriteHeader(status)
				reply = object{"error": object{"reason": err.Error()}, "status": status}
			}
			_ = json.NewEncoder(w).Encode(reply) // The client may have gone.
		})
	}
	return mux
}

func (s *StandIn) getState(r *http.Request) (object, error) {
	nodes := object{}
	for _, node := range s.nodes {
		nodes[nodeID(node)] = object{"name": node, "transport_address": "127.0.0.1:9300"}
	}
	all := object{
		"nodes":         nodes,
		"routing_table": object{"indices": s.routing()},
		"metadata":      object{"cluster_coordination": object{"last_committed_config": s.voters(), "voting_config_exclusions": s.nonVoters}},
	}
	reply := object{}
	for part := range strings.SplitSeq(r.PathValue("parts"), ",") {
		reply[part] = all[part]
	}
	return reply, nil
}

func (s *StandIn) routing() map[string]map[string]map[string][]object {
	indices := map[string]map[string]map[string][]object{}
	for _, sh := range s.shards {
		if indices[sh.index] == nil {
			indices[sh.index] = map[string]map[string][]object{"shards": {}}
		}
		var copies []object
		for i, c := range sh.copies {
			entry := object{"index": sh.index, "shard": sh.number, "primary": i == 0, "node": nodeID(cmp.Or(c.node, c.target))}
			switch {
			case c.node != "" && c.target != "":
				entry["state"], entry["relocating_node"] = "RELOCATING", nodeID(c.target)
			case c.node != "":
				entry["state"] = "STARTED"
			case c.target != "":
				entry["state"], entry["unassigned_info"] = "INITIALIZING", object{"reason": "NODE_LEFT"}
			default:
				entry["state"], entry["unassigned_info"] = "UNASSIGNED", object{"reason": "NODE_LEFT"}
			}
			copies = append(copies, entry)
		}
		indices[sh.index]["shards"][strconv.Itoa(sh.number)] = copies
	}
	return indices
}

func (s *StandIn) getNodes(*http.Request) (object, error) {
	nodes := object{}
	for _, node := range s.nodes {
		nodes[nodeID(node)] = object{"roles": s.masters.roles(node)}
	}
	return object{"nodes": nodes}, nil
}

func (s *StandIn) getSettings(*http.Request) (object, error) {
	reply := object{"persistent": object{}, "transient": object{}}
	for layer, list := range s.excluded {
		reply[layer] = object{excludeKey: list}
	}
	return reply, nil
}

func (s *StandIn) putSettings(r *http.Request) (object, error) {
	var layers map[string]map[string]*string
	if err := json.NewDecoder(r.Body).Decode(&layers); err != nil {
		return nil, err
	}
	for layer, settings := range layers {
		for key, list := range settings {
			switch {
			case key != excludeKey:
				return nil, fmt.Errorf("%s setting [%s], not recognized", layer, key)
			case list == nil:
				delete(s.excluded, layer)
			default:
				s.excluded[layer] = *list
			}
		}
	}
	return object{"acknowledged": true}, nil
}

// explain always says no, as whatever can move is moving already.
func (s *StandIn) explain(r *http.Request) (object, error) {
	var question struct {
		Index string
		Shard int
		Node  string `json:"current_node"`
	}
	if err := json.NewDecoder(r.Body).Decode(&question); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(s.shards, func(sh *shard) bool { return sh.index == question.Index && sh.number == question.Shard })
	if i < 0 {
		return nil, fmt.Errorf("no such index [%s]", question.Index)
	}
	var decisions []object
	for _, node := range s.nodes {
		if s.masters.holdsData(node) && nodeID(node) != question.Node {
			decisions = append(decisions, object{"node_name": node, "deciders": s.objections(s.shards[i], node)})
		}
	}
	reply := object{"node_allocation_decisions": decisions}
	if question.Node == "" {
		reply["can_allocate"], reply["allocate_explanation"] = "no", "cannot allocate because allocation is not permitted to any of the nodes"
	} else {
		reply["can_move_to_other_node"], reply["move_explanation"] = "no", "cannot move shard to another node, even though it is not allowed to remain on its current node"
	}
	return reply, nil
}

func (s *StandIn) addNonVoters(r *http.Request) (object, error) {
	name, id := r.FormValue("node_names"), r.FormValue("node_ids")
	if (name == "") == (id == "") {
		return nil, errors.New("set exactly one of node_names and node_ids")
	}
	for key := range strings.SplitSeq(name+id, ",") {
		entry := nonVoter{ID: absent, Name: key}
		if id != "" {
			entry = nonVoter{ID: key, Name: absent}
		}
		if i := slices.IndexFunc(s.nodes, func(node string) bool { return node == entry.Name || nodeID(node) == entry.ID }); i >= 0 {
			entry = nonVoter{ID: nodeID(s.nodes[i]), Name: s.nodes[i]}
		}
		if slices.Contains(s.nonVoters, entry) {
			continue
		}
		if len(s.nonVoters) == maxNonVoters {
			return nil, fmt.Errorf("this would exceed the maximum of [%d] set by [cluster.max_voting_config_exclusions]", maxNonVoters)
		}
		s.nonVoters = append(s.nonVoters, entry)
	}
	return object{}, nil
}

func (s *StandIn) clearNonVoters(r *http.Request) (object, error) {
	present := slices.ContainsFunc(s.nonVoters, func(n nonVoter) bool { return slices.Contains(s.nodes, n.Name) })
	if present && r.FormValue("wait_for_removal") != "false" {
		return nil, errors.New("timed out waiting for removal of nodes")
	}
	s.nonVoters = nil
	return object{}, nil
}
