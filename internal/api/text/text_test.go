package text_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/text"
)

func assertMaps(t *testing.T, f func(string) string, cases map[string]string) {
	t.Helper()
	for in, want := range cases {
		assert.Equal(t, want, f(in), "%q", in)
	}
}

func TestTerminalLeavesOneInertLine(t *testing.T) {
	assertMaps(t, text.Terminal, map[string]string{
		"größe 節 it's":     "größe 節 it's",
		"one\r\n\ttwo\n":   "one two",
		"\x1b[31mred\a":    `\x1b[31mred\a`,
		"a\u202eb\u009b2J": `a\u202eb\u009b2J`,
		"a\x9bb":           "a\ufffdb",
	})
}

func TestMarkdownRendersAsItself(t *testing.T) {
	assertMaps(t, text.Markdown, map[string]string{
		"ip-10-0-4-7 (v1.2)":  "ip-10-0-4-7 (v1.2)",
		"*a* _b_ `c` | <i>":   "\\*a\\* \\_b\\_ \\`c\\` \\| \\<i\\>",
		"![x](http://a.test)": `!\[x\](http\://a.test)`,
		"see www.a.test":      `see www\.a.test`,
		"a\n# b":              `a \# b`,
		"    - item":          `\- item`,
		"12. item":            `12\. item`,
	})
}

func TestCodeCannotBeClosedFromInside(t *testing.T) {
	assertMaps(t, text.Code, map[string]string{
		"a": "`a`", "a`b": "``a`b``", "``a": "``` ``a ```", "a\n\nb": "`a b`", " a ": "`  a  `", "": "` `",
	})
}

func TestShellQuotesOnlyWhenNeeded(t *testing.T) {
	assertMaps(t, text.Shell, map[string]string{"asg/web-1": "asg/web-1", "10%": "10%", "": "''", "a b": "'a b'", "=a": "'=a'"})
}

func TestShellWordsComeBackFromARealShellUnchanged(t *testing.T) {
	for _, word := range []string{"", "it's", `{"node": "a"}`, "$HOME", "a;b", "*", "~", "a\nb", `a\`, "#a"} {
		out, err := exec.Command("sh", "-c", "printf '[%s]' "+text.Shell(word)).Output()
		require.NoError(t, err)
		assert.Equal(t, "["+word+"]", string(out))
	}
}

func TestClipCountsCharacters(t *testing.T) {
	for n, want := range []string{"", "…", "ä…", "äöü", "äöü"} {
		assert.Equal(t, want, text.Clip("äöü", n))
	}
}

func TestListSummarisesTheRest(t *testing.T) {
	for items, want := range map[string]string{
		"": "", "a": "a", "a b": "a and b", "a b c": "a, b and c", "a b c d e": "a, b, c and 2 more",
	} {
		assert.Equal(t, want, text.List(strings.Fields(items), 3))
	}
}

func TestCountAgreesInNumber(t *testing.T) {
	for n, want := range []string{"0 pods", "1 pod", "2 pods"} {
		assert.Equal(t, want, text.Count(n, "pod"))
	}
}
