package starter

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"

	"github.com/tidegate/tidegate/internal/api/spec"
)

func TestEveryKindHasItsShortForm(t *testing.T) {
	cmd := &cobra.Command{Use: "start"}
	(&specSource{}).attach(cmd)
	var forms, commands []string
	for _, form := range cmd.Commands() {
		forms = append(forms, form.Name())
	}
	for _, kind := range spec.Kinds() {
		commands = append(commands, kind.Command())
	}
	assert.ElementsMatch(t, commands, forms)
}
