package engines

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidegate/tidegate/lab/proc"
)

const (
	seeds        = "unicast_hosts.txt"
	nodeSettings = `node.name: %s
node.roles: [%s]
network.host: 127.0.0.1
http.port: %s
transport.port: %s
path.data: %[5]s/data
path.logs: %[5]s/logs
discovery.seed_providers: file
cluster.routing.allocation.disk.threshold_enabled: false
`
	logToConsole = `appender.out.type = Console
appender.out.name = out
appender.out.layout.type = PatternLayout
appender.out.layout.pattern = %d %p %c{1} %m%n
rootLogger.level = info
rootLogger.appenderRef.out.ref = out`
)

// OpenSearch is a cluster of real OpenSearch nodes, without the security plugin.
type OpenSearch struct {
	fleet
	masters Masters
	// founded means that a master-eligible member has been told to form the cluster.
	founded bool
}

// NewOpenSearch needs make engines. The caller must Close the result.
func NewOpenSearch(masters Masters) (*OpenSearch, error) {
	o := &OpenSearch{masters: masters}
	o.enrol, o.launch = o.enrolNode, o.launchNode
	err := o.open()
	if err == nil {
		err = o.makeHome()
	}
	if err != nil {
		o.Close()
		return nil, fmt.Errorf("prepare OpenSearch: %w", err)
	}
	return o, nil
}

func (o *OpenSearch) installed(path string) string {
	return filepath.Join(o.prefix, "libexec/opensearch", path)
}

// makeHome leaves out every module but the network's, which shortens the start.
func (o *OpenSearch) makeHome() error {
	const network = "modules/transport-netty4"
	return errors.Join(
		o.mkdir("home"), o.mkdir("home/plugins"),
		os.Symlink(o.installed("lib"), o.path("home/lib")),
		os.CopyFS(o.path("home", network), os.DirFS(o.installed(network))),
		o.add(seeds, "# the master-eligible members"),
	)
}

func (o *OpenSearch) enrolNode(m *member) error {
	config := filepath.Join(m.name, "config")
	settings := fmt.Sprintf(nodeSettings, m.name, strings.Join(o.masters.roles(m.name), ", "), m.http, m.transport, o.path(m.name))
	if o.masters.eligible(m.name) {
		if !o.founded {
			settings += "cluster.initial_cluster_manager_nodes: " + m.name
		}
		o.founded = true
		if err := o.add(seeds, m.transport.Address()); err != nil {
			return err
		}
	}
	return errors.Join(
		o.mkdir(config),
		o.add(config+"/opensearch.yml", settings),
		o.add(config+"/log4j2.properties", logToConsole),
		// Through the link, a running node learns of masters that come later.
		os.Link(o.path(seeds), o.path(config, seeds)),
	)
}

func (o *OpenSearch) launchNode(ctx context.Context, m *member) (*proc.Process, error) {
	return o.java(ctx, m.name, proc.Answers(http.DefaultClient, m.url()),
		"-javaagent:"+o.installed("agent/opensearch-agent.jar"), "-Dlog4j2.disable.jmx=true",
		"-Dopensearch.path.home="+o.path("home"), "-Dopensearch.path.conf="+o.path(m.name, "config"),
		"-Dopensearch.distribution.type=tar", "-cp", o.installed("lib/*"), "org.opensearch.bootstrap.OpenSearch")
}

// Load implements Engine.
func (o *OpenSearch) Load(ctx context.Context, index Index) error {
	settings := fmt.Sprintf(`{"settings": {"number_of_shards": %d, "number_of_replicas": %d}}`, index.Shards, index.Copies-1)
	if err := o.call(ctx, http.MethodPut, "/"+index.Name+"?wait_for_active_shards=all&timeout=2m", settings, nil); err != nil {
		return err
	}
	var reply struct{ Errors bool }
	err := o.call(ctx, http.MethodPost, "/"+index.Name+"/_bulk?refresh=true", strings.Repeat("{\"index\": {}}\n{\"n\": 1}\n", index.Documents), &reply)
	if reply.Errors {
		return fmt.Errorf("load %s: some documents were refused", index.Name)
	}
	return err
}

// Count implements Engine.
func (o *OpenSearch) Count(ctx context.Context, index string) (int, error) {
	var reply struct{ Count int }
	err := o.call(ctx, http.MethodGet, "/"+index+"/_count", "", &reply)
	return reply.Count, err
}
