package spec_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/spec"
	"github.com/tidegate/tidegate/internal/api/status"
)

// requireCause checks that a refusal is one short line of words.
func requireCause(t *testing.T, err error) {
	t.Helper()
	require.Regexp(t, `^[^\x00-\x1f]*\w+ \w+[^\x00-\x1f]*$`, err.Error())
	require.Less(t, len(err.Error()), 1500)
}

// FuzzDecode holds that a decoded spec survives both encoding/json and a second Decode.
func FuzzDecode(f *testing.F) {
	for _, seeds := range []map[string]string{decoded, refusals} {
		for data := range seeds {
			f.Add(data)
		}
	}
	examples, _ := filepath.Glob("../../../examples/*.yaml")
	require.NotEmpty(f, examples)
	for _, path := range examples {
		data, err := os.ReadFile(path)
		require.NoError(f, err)
		f.Add(string(data))
	}
	f.Fuzz(func(t *testing.T, data string) {
		s, err := spec.Decode([]byte(data), "")
		if err != nil {
			requireCause(t, err)
			return
		}
		var copied spec.Spec
		require.NoError(t, json.Unmarshal([]byte(encode(t, s)), &copied))
		require.Equal(t, s, copied)
		require.Equal(t, s, decode(t, encode(t, s)))
	})
}

// FuzzDecodeSignal holds that an accepted payload can be passed on, as a node's workflow does.
func FuzzDecodeSignal(f *testing.F) {
	for _, c := range append(accepted, rejected...) {
		f.Add(string(c.name), c.data)
	}
	f.Fuzz(func(t *testing.T, name, data string) {
		payload, err := spec.DecodeSignal(status.Signal(name), []byte(data))
		if err != nil {
			requireCause(t, err)
			require.Equal(t, status.Payload{RequestID: payload.RequestID}, payload)
			return
		}
		again, err := spec.DecodeSignal(status.Signal(name), []byte(encode(t, payload)))
		require.NoError(t, err)
		require.Equal(t, payload, again)
	})
}
