package call

import "fmt"

// MaxIDLength is the most bytes that a rollout's ID may have. Temporal allows an ID 1,000, of which a
// node's workflow needs up to 275 for the node's name and a number. The ID is also the value of a search
// attribute, which may have 255 characters, and Temporal's SQL schemas hold no longer ID than that.
const MaxIDLength = 200

// CheckIDLength refuses a rollout's ID that leaves no room for those of its other workflows.
func CheckIDLength(id string) error {
	if len(id) > MaxIDLength {
		return fmt.Errorf("the workflow ID has %d bytes and may have %d, since the IDs of its nodes' workflows begin with it; nothing was changed, so start again with a shorter one",
			len(id), MaxIDLength)
	}
	return nil
}
