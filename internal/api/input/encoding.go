package input

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var newline = []byte("\n")

// plainText returns data as UTF-8 with LF line ends. The data is UTF-8 unless a byte order mark says otherwise.
func plainText(data []byte) ([]byte, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("read the text: %w", err)
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), newline)
	data = bytes.ReplaceAll(data, []byte("\r"), newline)

	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return nil, errorAt(number, "", "not UTF-8 text; save it as UTF-8")
		}
	}
	return data, nil
}
