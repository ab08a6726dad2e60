package input_test

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/input"
)

type colour string

func (colour) Choices() []colour { return []colour{"DarkRed", "Blue"} }

type part struct {
	Name string `json:"name" input:"required"`
	Size *int   `json:"size"`
}

type sample struct {
	Note   string   `json:"note"`
	Count  int      `json:"count"`
	Ready  bool     `json:"ready"`
	Colour colour   `json:"colour"`
	Tags   []string `json:"tags" input:"nonempty"`
	Parts  []part   `json:"parts"`
}

const clean = "note: é/😀\ncount: 2\nready: true\ncolour: DarkRed\ntags: [a]\nparts:\n- name: p\n  size: 0\n"

func decode(data string) (sample, error) {
	var s sample
	_, err := input.Decode([]byte(data), &s)
	return s, err
}

func asUTF16(s string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func with(oldNew ...string) string { return strings.NewReplacer(oldNew...).Replace(clean) }

var spellings = map[string]string{
	"clean":              clean,
	"byte order mark":    "\ufeff" + clean,
	"CRLF":               with("\n", "\r\n"),
	"CR":                 with("\n", "\r"),
	"PowerShell":         asUTF16("\ufeff"+with("\n", "\r\n"), binary.LittleEndian),
	"big-endian UTF-16":  asUTF16("\ufeff"+clean, binary.BigEndian),
	"comments":           "# top\n" + with("\n", " # end\n"),
	"empty documents":    "---\n# none\n---\n" + clean + "---\n\n...\n",
	"no-break spaces":    with(" ", "\u00a0"),
	"JSON, commented":    "// top\n{\n  // why: none\n" + `"note":"é/😀","count":2,"ready":true,"colour":"DarkRed","tags":"a","parts":[{"name":"p","size":0}]}`,
	"quoted":             with("2", `"2"`, "true", `'True'`),
	"padded":             with("2", `" 2 "`, "[a]", `["a "]`),
	"other spellings":    with("2", "2.0", "true", "YES", "DarkRed", "dark-red"),
	"lone item":          with("[a]", "a"),
	"alias and merge":    with("2", "&two 2", "- name: p", "- <<: [{name: p, size: *two}, {name: q}]"),
	"JSON":               `{"note":"é/😀","count":2,"ready":true,"colour":"DARKRED","tags":["a"],"parts":[{"name":"p","size":0}]}`,
	"JSON, escaped":      "{\n\t\"note\":\"\\u00e9\\/\\ud83d\\ude00\",\n" + `"count":"2","ready":"true","colour":"DarkRed","tags":"a","parts":[{"name":"p","size":0}]}`,
	"JSON, spare commas": `{"note":"é/😀","count":2,"ready":true,"colour":"DarkRed","tags":["a",],"parts":[{"name":"p","size":0}],}`,
}

func TestEverySpellingGivesTheCleanResult(t *testing.T) {
	want := sample{"é/😀", 2, true, "DarkRed", []string{"a"}, []part{{"p", new(0)}}}
	for name, data := range spellings {
		got, err := decode(data)
		assert.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestNothingGivenSetsNothing(t *testing.T) {
	for _, data := range []string{"", " \n", "# none", "---", "null", `""`, "{}", "count:", `{"tags": null}`, "parts: []"} {
		got, err := decode(data)
		assert.NoError(t, err, data)
		assert.Zero(t, got, data)
	}
}

func TestTextIsKeptAsTyped(t *testing.T) {
	for _, note := range []string{"no", "1.10", "007", "1e3", "2026-01-05", "12:30"} {
		got, err := decode("note: " + note)
		require.NoError(t, err)
		assert.Equal(t, note, got.Note)
	}
}

var refusals = map[string]string{
	"note: a\ncuont: 2":                `line 2: unknown field "cuont"; did you mean "count"?`,
	"parts:\n- name: p\n  Size: 1":     `line 3: parts[0]: unknown field "Size"; did you mean "size"?`,
	"parts: [{weight: 1}]":             `line 1: parts[0]: unknown field "weight"; the choices are name and size`,
	"count: 1\n\ncount: 2":             `line 3: duplicate field "count"; it is first given on line 1`,
	"{\n\"count\": 1,\n\"count\": 2}":  `line 3: duplicate field "count"; it is first given on line 2`,
	"count: 1\n---\ncount: 2":          `line 3: a second document starts here; give one at a time`,
	"note: a\r\ncount: two":            `line 2: count: expected a whole number, not "two"`,
	"count: 2.5":                       `line 1: count: expected a whole number, not "2.5"`,
	"count: 010":                       `line 1: count: expected a whole number, not "010"`,
	"count: 1.000":                     `line 1: count: expected a whole number, not "1.000"`,
	"count: 3000000000":                `line 1: count: "3000000000" is out of range; the limit is 2147483647`,
	"count: [1]":                       `line 1: count: expected a single value, not a list`,
	"```yaml\ncount: 1\n```":           `line 1: not valid YAML or JSON: found character that cannot start any token; remove the Markdown code fence`,
	"ready: 1":                         `line 1: ready: expected true or false, not "1"`,
	"colour: bleu":                     `line 1: colour: unknown value "bleu"; did you mean "Blue"?`,
	"tags: a, b":                       `line 1: tags: "a, b" could be one item or several; write a list, as in ["a", "b"]`,
	"tags: []":                         `line 1: tags: is empty; give it a value or leave it out`,
	"tags:\n# - a":                     `line 1: tags: is empty; give it a value or leave it out`,
	"tags:\n- a\n-":                    `line 3: tags[1]: expected a single value, not an empty value`,
	"parts: p":                         `line 1: parts: expected a list, not "p"`,
	"parts:\n- name: p\n- size: 1":     `line 3: parts[1].name: is required`,
	"- count: 1":                       `line 1: expected fields, as in {"name": "value"}, not a list`,
	"note: !spot":                      `line 1: YAML reads "!spot" as a tag; put the value in quotes`,
	"count: 1\nnote: caf\xe9":          `line 2: not UTF-8 text; save it as UTF-8`,
	"a\x00:\x00":                       `line 1: not UTF-8 text; save it as UTF-8`,
	"count: https://u:secret@a.test":   `line 1: count: expected a whole number, not "https://…"`,
	`count: "\e[2J\nx"`:                `line 1: count: expected a whole number, not "\x1b[2J\nx"`,
	"parts:\n- name: p\n\tsize: 1":     `line 3: not valid YAML or JSON: found a tab character that violates indentation; indent with spaces, not tabs`,
	"#\nparts:\n  - name: p\n size: 1": `line 4: not valid YAML or JSON: did not find expected key`,
	"#\n#\ntags: [a\ncount: 1\n":       `line 3: not valid YAML or JSON: did not find expected ',' or ']'`,
	"count: 1\nnote: */5 * * * *":      `line 2: not valid YAML or JSON: did not find expected alphabetic or numeric character; put a value that starts with *, @, %, ! or & in quotes`,
}

func TestARefusalNamesTheLineAndTheCause(t *testing.T) {
	for data, want := range refusals {
		_, err := decode(data)
		assert.EqualError(t, err, want, "%q", data)
	}
}

func TestOversizedInputIsRefused(t *testing.T) {
	bomb := "a0: &a0 [x, x]\n"
	for i := 1; i < 20; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for name, c := range map[string]struct{ data, want string }{
		"one byte over":   {strings.Repeat("#", input.MaxSize+1), "limit of 1 MiB"},
		"alias bomb":      {bomb, "more than 100000 values"},
		"repeated string": {"note: &n " + strings.Repeat("x", 600_000) + "\ntags: [*n, *n]", "limit of 1 MiB"},
		"alias cycle":     {"tags: &t [*t]", "nested more than 32"},
		"merge cycle":     {"&m {<<: *m}", "nested more than 32"},
		"deep YAML":       {strings.Repeat("[", 500_000), "nested more than 32"},
		"deep JSON":       {strings.Repeat("[", 99) + strings.Repeat("]", 99), "nested more than 32"},
	} {
		_, err := decode(c.data)
		assert.ErrorContains(t, err, c.want, name)
	}
	_, err := decode(strings.Repeat("#", input.MaxSize))
	assert.NoError(t, err)
}

func TestReadAllStopsAtTheLimit(t *testing.T) {
	data, err := input.ReadAll(strings.NewReader(strings.Repeat("x", input.MaxSize)))
	require.NoError(t, err)
	assert.Len(t, data, input.MaxSize)

	long := strings.NewReader(strings.Repeat("x", 2*input.MaxSize))
	_, err = input.ReadAll(long)
	assert.ErrorIs(t, err, input.ErrTooLarge)
	assert.Equal(t, input.MaxSize-1, long.Len())
}

func TestNearestSuggestsOnlyWhatIsNear(t *testing.T) {
	candidates := []string{"to", "pools", "maxSurge", "maxZones", "maxDisrupted", "mode", "select", "nodepool/web", "ip-10-0-4-7.ec2.internal"}
	for word, want := range map[string]string{
		"pool": "pools", "MAX_SURGE": "maxSurge", "maxSruge": "maxSurge", "maxDis": "maxDisrupted",
		"too": "to", "xy": "", "replicas": "", "": "",
		"mdoe": "mode", "zone": "", "selector": "", "tools": "pools", "roles": "", "maxNodes": "maxZones", "maxPods": "",
		"nodepool/wbe": "nodepool/web", "nodepool/db": "", "nodepool/": "",
		"ip-10-0-4-7": "ip-10-0-4-7.ec2.internal", "ip-10-3-95-212.ec2.internal": "",
	} {
		assert.Equal(t, want, input.Nearest(word, candidates), word)
	}
}

func FuzzDecode(f *testing.F) {
	for _, data := range spellings {
		f.Add(data)
	}
	for data := range refusals {
		f.Add(data)
	}
	f.Fuzz(func(t *testing.T, data string) {
		first, err := decode(data)
		second, again := decode(data)
		require.Equal(t, first, second)
		if err != nil {
			require.EqualError(t, again, err.Error())
			require.NotRegexp(t, `[\x00-\x1f]`, err.Error())
			require.Less(t, len(err.Error()), 1500)
		}
	})
}
