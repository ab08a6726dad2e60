package workflows

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
)

// packAbove is the size of JSON from which the nodes in flight are compressed.
const packAbove = 128 << 10

// nodeEntries are a rollout's nodes in flight. The pauses of 500 stuck ones come to over a megabyte,
// and Temporal warns at half that. So a long list is stored as its JSON in gzip and base64.
type nodeEntries []*nodeEntry

// MarshalJSON implements json.Marshaler.
func (n nodeEntries) MarshalJSON() ([]byte, error) {
	plain, err := json.Marshal([]*nodeEntry(n))
	if err != nil || len(plain) <= packAbove {
		return plain, err
	}
	var packed bytes.Buffer
	zip := gzip.NewWriter(&packed)
	_, err = zip.Write(plain)
	if err := errors.Join(err, zip.Close()); err != nil {
		return nil, err
	}
	return json.Marshal(packed.Bytes())
}

// UnmarshalJSON implements json.Unmarshaler.
func (n *nodeEntries) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]*nodeEntry)(n))
	}
	var packed []byte
	if err := json.Unmarshal(data, &packed); err != nil {
		return err
	}
	zip, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	return json.NewDecoder(zip).Decode((*[]*nodeEntry)(n))
}
