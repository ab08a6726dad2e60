package pool

import "strings"

// Source is what a machine is launched from. Its JSON is stored in the ledger.
type Source struct {
	// Template is a phrase, such as "version 3 of launch template web" or "NodePool hash 1234".
	Template string `json:"template,omitempty"`
	// Image is the ID of the machine image. It is empty where the pool cannot tell.
	Image string `json:"image,omitempty"`
}

func (s Source) String() string {
	if s.Image == "" {
		return s.Template
	}
	return strings.TrimPrefix(s.Template+" with image "+s.Image, " with ")
}
