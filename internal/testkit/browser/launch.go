package browser

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// A recipe says how to start one browser so that it talks to no other machine.
type recipe struct {
	// programs holds the one to run, and then any that it needs.
	programs []string
	// prepare returns the program's arguments and the session's capabilities, given a directory of its own.
	prepare func(directory string) (args []string, capabilities object, err error)
	// port finds in the program's output where it listens.
	port *regexp.Regexp
}

var recipes = map[string]recipe{
	"chromium": {[]string{"chromedriver", "chromium"}, prepareChromium, regexp.MustCompile(`successfully on port (\d+)\.`)},
	"firefox":  {[]string{"firefox-esr"}, prepareFirefox, regexp.MustCompile(`BiDi listening on ws://127.0.0.1:(\d+)\n`)},
}

func prepareChromium(directory string) ([]string, object, error) {
	binary, err := exec.LookPath("chromium")
	args := []string{
		"--headless", "--disable-gpu", "--disable-dev-shm-usage", "--user-data-dir=" + directory, "--remote-debugging-pipe", "--lang=en-US",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-breakpad", "--no-pings",
		"--disable-extensions", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	return []string{"--port=0"}, object{"goog:chromeOptions": object{"binary": binary, "args": args}}, err
}

// firefoxSettings adds to those that Firefox takes by itself when it is driven.
var firefoxSettings = object{
	"network.dns.disabled": true, "network.proxy.type": 0, "network.trr.mode": 5, "network.manage-offline-status": false,
	"network.captive-portal-service.enabled": false, "network.connectivity-service.enabled": false,
	"app.update.enabled": false, "app.normandy.enabled": false, "extensions.update.enabled": false,
	"extensions.systemAddon.update.enabled": false, "media.gmp-manager.updateEnabled": false, "browser.region.update.enabled": false,
	"toolkit.telemetry.enabled": false, "datareporting.policy.dataSubmissionEnabled": false, "datareporting.healthreport.uploadEnabled": false,
	"browser.safebrowsing.malware.enabled": false, "browser.safebrowsing.phishing.enabled": false, "dom.push.connection.enabled": false,
	"browser.newtabpage.enabled": false, "browser.startup.page": 0, "dom.ipc.processPrelaunch.enabled": false,
	"app.shield.optoutstudies.enabled": false, "nimbus.rollouts.enabled": false, "dom.w3c_touch_events.enabled": 1,
}

func prepareFirefox(directory string) ([]string, object, error) {
	var settings strings.Builder
	for name, value := range firefoxSettings {
		fmt.Fprintf(&settings, "user_pref(%q, %v);\n", name, value)
	}
	args := []string{"--headless", "--no-remote", "--profile", directory, "--remote-debugging-port", "0", "about:blank"}
	return args, object{}, os.WriteFile(filepath.Join(directory, "user.js"), []byte(settings.String()), 0o600)
}
