//go:build long

package test_test

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/lab/labtest"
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
		chromedp.ExecPath(program), chromedp.WindowSize(1500, 1000), chromedp.DisableGPU,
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
	ctx, cancel := context.WithTimeout(b.tab, labtest.Patience)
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
	run(b, chromedp.Click(`#user-metadata-tab`))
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
	run(b, chromedp.Click(`(//button[@aria-controls="workflow-actions"])[last()]`))
	run(b, chromedp.Click(`(//*[@data-testid="signal-button"])[last()]`))
	run(b, chromedp.Click(`dialog[open] [data-testid="signal-select-button"]`))
	run(b, chromedp.WaitVisible(`dialog[open] [role=option]`))
	offered = run(b, chromedp.Evaluate[[]string](`[...document.querySelectorAll("dialog[open] [role=option]")].map(o => o.innerText.split("\n")[0].trim())`))
	run(b, chromedp.Click(fmt.Sprintf(`//dialog[@open]//*[@role="option"]//span[normalize-space()=%q]`, name)))
	run(b, chromedp.Click(`dialog[open] .cm-content`))
	run(b, chromedp.Evaluate[bool](fmt.Sprintf(`document.execCommand("insertText", false, %q)`, data)))
	run(b, chromedp.Click(`dialog[open] [data-testid="confirm-modal-button"]`))
	run(b, chromedp.WaitNotPresent(`dialog[open]`))
	return offered
}

// photograph saves what the browser shows, unless file is empty.
func (b *browser) photograph(file string) {
	b.c.t.Helper()
	if file != "" {
		require.NoError(b.c.t, os.WriteFile(file, run(b, chromedp.CaptureScreenshot()), 0o600))
	}
}
