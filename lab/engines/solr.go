package engines

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"strings"

	"github.com/tidegate/tidegate/lab/proc"
)

// Solr is a cluster of real Solr nodes around one ZooKeeper, without authentication.
type Solr struct {
	fleet
	namespace string
	zkPort    proc.Port
	zk        *proc.Process
}

// NewSolr starts ZooKeeper, and needs make engines. Nodes are named as the Solr operator names those
// of pods in namespace. The caller must Close the result.
func NewSolr(ctx context.Context, namespace string) (*Solr, error) {
	s := &Solr{namespace: namespace}
	s.enrol = func(m *member) error { return s.resolve(s.host(m)) }
	s.launch = s.launchNode
	err := s.open()
	if err == nil {
		err = s.startZooKeeper(ctx)
	}
	if err != nil {
		s.Close()
		return nil, fmt.Errorf("prepare Solr: %w", err)
	}
	return s, nil
}

func (s *Solr) installed(path string) string {
	return filepath.Join(s.prefix, "libexec/apache-solr", path)
}

func (s *Solr) host(m *member) string { return m.name + ".solrcloud-headless." + s.namespace }

func (s *Solr) startZooKeeper(ctx context.Context) error {
	err := s.ports.Reserve(&s.zkPort)
	config := fmt.Sprintf("dataDir=%s\nclientPortAddress=127.0.0.1\nclientPort=%s\nadmin.enableServer=false\nforceSync=no\ntickTime=3000", s.path("zookeeper"), s.zkPort)
	if err := errors.Join(err, s.add("zoo.cfg", config)); err != nil {
		return err
	}
	listens := func(context.Context) error {
		connection, err := net.Dial("tcp", s.zkPort.Address())
		if err != nil {
			return err
		}
		return connection.Close()
	}
	s.zk, err = s.java(ctx, "zookeeper", listens,
		"-cp", s.installed("server/solr-webapp/webapp/WEB-INF/lib/*")+":"+s.installed("server/lib/ext/*"),
		"org.apache.zookeeper.server.ZooKeeperServerMain", s.path("zoo.cfg"))
	return err
}

func (s *Solr) launchNode(ctx context.Context, m *member) (*proc.Process, error) {
	return s.java(ctx, m.name, proc.Answers(http.DefaultClient, m.url()+"/solr/admin/info/health"),
		"-Djetty.home="+s.installed("server"), "-Djetty.base="+s.installed("server"), "-Dsolr.install.dir="+s.installed(""),
		"-Dsolr.default.confdir="+s.installed("server/solr/configsets/_default/conf"),
		"-Dsolr.solr.home="+s.path(m.name), "-Dsolr.log.dir="+s.path(m.name, "logs"),
		"-Dsolr.jetty.host=127.0.0.1", "-Djetty.port="+m.http.String(), "-Dhost="+s.host(m), "-DzkHost="+s.zkPort.Address(),
		"-jar", s.installed("server/start.jar"), "--module=http")
}

// Close implements Engine.
func (s *Solr) Close() {
	s.zk.Kill()
	s.fleet.Close()
}

// Load implements Engine.
func (s *Solr) Load(ctx context.Context, index Index) error {
	create := fmt.Sprintf("/solr/admin/collections?action=CREATE&collection.configName=_default&waitForFinalState=true&name=%s&numShards=%d&replicationFactor=%d",
		index.Name, index.Shards, index.Copies)
	if err := s.call(ctx, http.MethodGet, create, "", nil); err != nil {
		return err
	}
	documents := make([]string, index.Documents)
	for i := range documents {
		documents[i] = fmt.Sprintf(`{"id": "%d"}`, i)
	}
	return s.call(ctx, http.MethodPost, "/solr/"+index.Name+"/update?commit=true", "["+strings.Join(documents, ",")+"]", nil)
}

// Count implements Engine.
func (s *Solr) Count(ctx context.Context, index string) (int, error) {
	var reply struct{ Response struct{ NumFound int } }
	err := s.call(ctx, http.MethodGet, "/solr/"+index+"/select?q=*:*&rows=0", "", &reply)
	return reply.Response.NumFound, err
}

// SetFull makes every node count as too full for a new replica, or ends that. Solr asks only when a
// migration has two or more targets.
func (s *Solr) SetFull(ctx context.Context, full bool) error {
	change := `{"remove": ".placement-plugin"}`
	if full {
		change = `{"add": {"name": ".placement-plugin", "class": "org.apache.solr.cluster.placement.plugins.AffinityPlacementFactory",
			"config": {"minimalFreeDiskGB": 1000000000, "prioritizedFreeDiskGB": 1000000000}}}`
	}
	return s.call(ctx, http.MethodPost, "/api/cluster/plugin", change, nil)
}
