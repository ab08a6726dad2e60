//go:build long

package test_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/status"
)

// browser is a headless Chromium that shows the lab's Temporal UI, and can resolve no other host.
type browser struct {
	c   *cluster
	tab context.Context
}

func (c *cluster) newBrowser(t *testing.T) *browser {
	t.Helper()
	program, err := exec.LookPath("chromium")
	require.NoError(t, err, "install Chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(program), chromedp.WindowSize(1500, 1200), chromedp.DisableGPU,
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	process, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	tab, closeTab := chromedp.NewContext(process)
	t.Cleanup(closeTab)
	require.NoError(t, chromedp.Do(tab))
	return &browser{c, tab}
}

func run[T any](b *browser, action chromedp.Action[T]) T {
	b.c.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, time.Minute)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(b.c.t, err)
	return result
}

// open goes to the page at which a workflow opens.
func (b *browser) open(workflow string) {
	b.c.t.Helper()
	run(b, chromedp.Navigate(b.c.UI()+"/"+url.PathEscape(workflow)))
	run(b, chromedp.WaitVisible(`[data-testid="workflow-id-heading"]`))
}

// click waits for an enabled element whose text begins with these words, and clicks it. It does not go by the position,
// which changes as the page loads.
func (b *browser) click(selector, words string) {
	b.c.t.Helper()
	script := fmt.Sprintf(`(element => (element?.click(), element !== undefined))(
		[...document.querySelectorAll(%q)].find(e => e.checkVisibility() && !e.disabled && e.textContent.trim().startsWith(%q)))`, selector, words)
	b.c.Eventually(func(t *assert.CollectT) {
		assert.True(t, run(b, chromedp.Evaluate[bool](script)), "nothing matches %s with %q", selector, words)
	})
}

// shows waits until the page has these words.
func (b *browser) shows(words string) {
	b.c.t.Helper()
	b.c.Eventually(func(t *assert.CollectT) {
		assert.Contains(t, run(b, chromedp.Evaluate[string](`document.body.textContent.replace(/\s+/g, " ")`)), words)
	})
}

// draws waits until the timeline has a row with these words, whose last event is in a state such as Failed.
func (b *browser) draws(words, state string) {
	b.c.t.Helper()
	states := fmt.Sprintf(`[...document.querySelectorAll("svg g[role=button]")]
		.filter(row => row.textContent.includes(%q))
		.map(row => [...[...row.querySelectorAll("rect.dot")].at(-1).classList]).flat()`, words)
	b.c.Eventually(func(t *assert.CollectT) {
		assert.Contains(t, run(b, chromedp.Evaluate[[]string](states)), state, words)
	})
}

// nodeDetails returns the text of the current details of a node's workflow.
func (b *browser) nodeDetails() string {
	b.c.t.Helper()
	b.click(`#user-metadata-tab`, "User Metadata")
	const framed = `[...document.querySelectorAll("iframe")].map(f => f.contentDocument?.body?.innerText ?? "").join("").trim()`
	var shown string
	b.c.Eventually(func(t *assert.CollectT) {
		shown = run(b, chromedp.Evaluate[string](framed))
		assert.Contains(t, shown, "for the rollout")
	})
	return shown
}

// send chooses a signal from the menu and sends it with its data. It returns the names that the menu offered.
func (b *browser) send(name status.Signal, data string) (offered []string) {
	b.c.t.Helper()
	b.click(`[aria-controls="workflow-actions"]`, "More Actions")
	b.click(`[data-testid="signal-button"]`, "Send a Signal")
	b.click(`dialog[open] [data-testid="signal-select-button"]`, "")
	const options = `dialog[open] [role="option"]`
	b.c.Eventually(func(t *assert.CollectT) {
		offered = run(b, chromedp.Evaluate[[]string](fmt.Sprintf(`[...document.querySelectorAll(%q)].map(o => o.innerText.split(/\s/)[0])`, options)))
		assert.Contains(t, offered, string(name))
	})
	b.click(options, string(name))
	run(b, chromedp.Focus(`dialog[open] .cm-content`))
	run(b, chromedp.Evaluate[bool](fmt.Sprintf(`document.execCommand("insertText", false, %q)`, data)))
	b.click(`dialog[open] [data-testid="confirm-modal-button"]`, "Submit")
	b.c.Eventually(func(t *assert.CollectT) {
		assert.Empty(t, run(b, chromedp.Evaluate[string](`document.querySelector("dialog[open]")?.innerText ?? ""`)))
	})
	return offered
}

// photograph saves what the browser shows, unless file is empty.
func (b *browser) photograph(file string) {
	b.c.t.Helper()
	if file != "" {
		require.NoError(b.c.t, os.WriteFile(file, run(b, chromedp.CaptureScreenshot()), 0o600))
	}
}
