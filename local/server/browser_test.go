//go:build real

package server_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/sluice-ml/sluice/local/testkit"
)

// browser is a tab of headless Chromium.
type browser struct {
	*testing.T
	tab context.Context // how chromedp names a tab
}

func openBrowser(t *testing.T) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testkit.Debian(t, "chromium", "chromium")),
		chromedp.WSURLReadTimeout(testkit.Patience), chromedp.WindowSize(1280, 1000), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*testkit.Patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return &browser{T: t, tab: ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	testkit.Must(b, chromedp.Do(b.tab, steps...))
}

func (b *browser) evaluate(expression string) string {
	b.Helper()
	text, err := chromedp.Run(b.tab, chromedp.Evaluate[string]("String("+expression+")"))
	testkit.Must(b, err)
	return text
}

// shows waits until a visible element has all of these texts.
func (b *browser) shows(selector string, wanted ...string) {
	b.Helper()
	text := fmt.Sprintf("((e) => e?.checkVisibility() ? e.innerText : '')(document.querySelector(%q))", selector)
	for _, want := range wanted {
		for deadline := time.Now().Add(testkit.Patience / 2); !strings.Contains(b.evaluate(text), want); time.Sleep(50 * time.Millisecond) {
			if time.Now().After(deadline) {
				b.Fatalf("%s never showed %q; the page shows:\n%s", selector, want, b.evaluate("document.body.innerText"))
			}
		}
	}
}

func (b *browser) query(sql string) {
	b.Helper()
	b.evaluate(fmt.Sprintf("document.querySelector('textarea').value = %q", sql))
	b.do(chromedp.Click("#run"))
}

func TestThePageInChromium(t *testing.T) {
	w := newWorld(t)
	example, err := os.ReadFile(filepath.Join(testkit.Root(t), "local", "examples", "monitoring", "pipeline.sql"))
	testkit.Must(t, err)
	n := w.serve()
	b := openBrowser(t)

	b.do(chromedp.Navigate(n.URL))
	b.evaluate(`[addEventListener("error", (e) => window.trouble = e.message),
		addEventListener("unhandledrejection", (e) => window.trouble = e.reason),
		addEventListener("securitypolicyviolation", (e) => window.trouble = e.violatedDirective)]`)
	b.shows("#sign-in", "needs the token")
	b.do(chromedp.SendKeys("#token", token+"\r"))
	b.shows("#graph", "no statements yet")

	const markup = `<img src=x onerror="window.trouble = 'ran'">`
	b.query(strings.ReplaceAll(string(example), "../iris/", "") + numbers + `CREATE STREAM "<b>words" WITH (STORE = true) AS SELECT word FROM numbers`)
	b.shows("#answer", "Created table iris_accuracy")
	w.flowers(0, 150)
	w.produce(markup, fmt.Sprintf(`{"word": %q}`, markup))
	b.shows("header", "iris_prediction", "Running", "Stored\n151", "Dead letters\n1")
	b.shows("#graph", "postgres-source-iris_data", "scored", "windows of 1 min", `"<b>words"`)
	b.shows("#mix", "iris", "33.3%")
	b.shows("#results", "minute\tiris_class\tpredictions", "\t0\t50")
	b.shows("#dead-letters", "numbers-0 @0", "decode", markup)
	b.do(chromedp.Click("#tabs button:last-child"))
	b.shows("#results", markup)
	testkit.Eventually(t, "each chart has a line", func() bool { return b.evaluate("document.querySelectorAll('.trace').length") == "3" })

	b.query("SELECT word, 9007199254740993 AS id FROM numbers EMIT CHANGES")
	b.shows("#answer", "word\tid")
	w.produce(fmt.Sprintf(`{"word": %q}`, markup))
	b.shows("#answer", markup+"\t9007199254740993")
	b.do(chromedp.Click("#stop"))
	b.shows("#answer", "Stopped")
	b.query(`SELECT "<img src=x>"`)
	b.shows("#answer", `column "<img src=x>" does not exist`)
	if got := b.evaluate("[document.querySelectorAll('main img').length, window.trouble]"); got != "0," {
		t.Errorf("images made from text, and the page's trouble: %s", got)
	}

	// The printed address signs in, and leaves no token in the address bar.
	b.evaluate("sessionStorage.clear()")
	b.do(chromedp.Navigate("about:blank"), chromedp.Navigate(n.URL+"/#token="+token))
	b.shows("#state", "Running")
	if address := b.evaluate("location.href"); address != n.URL+"/" {
		t.Errorf("the address is %s", address)
	}
	n.stop()
	b.shows("#state", "Unreachable")
}
