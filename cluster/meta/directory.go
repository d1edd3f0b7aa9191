package meta

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"sync"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/flotilla-cache/flotilla/cluster/disk"
	"github.com/flotilla-cache/flotilla/cluster/peer"
)

// What this package keeps in the data directory.
const (
	lockFile     = "lock"
	identityFile = "identity.json"
	stateFile    = "cluster.db"
	groupFolder  = "meta"
)

// identity is what makes a data directory one particular node.
type identity struct {
	Version int         `json:"version"`
	Node    peer.NodeID `json:"node"`
	Boot    uint64      `json:"boot"`
	// Accepted is the founding record that this node has agreed to, until it is a member.
	Accepted *Layout `json:"accepted,omitempty"`
	// Cluster is set after the first state is saved, and before any replica starts.
	Cluster peer.ClusterID `json:"cluster,omitempty"`
	// Removed is set once an operator has taken this node out of the cluster.
	Removed bool `json:"removed,omitempty"`
	// MayReturn says that, once Removed, the directory starts as a new node.
	MayReturn bool `json:"may_return,omitempty"`
	// Opened is at or above the Placement of each replica of a shard that this node has had.
	Opened uint64 `json:"opened,omitempty"`
	// Recovery is set from `flotilla recover` until the survivors have met.
	Recovery *recovery `json:"recovery,omitempty"`
	// Peers is where the other members were last seen.
	Peers []peer.Contact `json:"peers,omitempty"`
}

// directory is a locked data directory.
type directory struct {
	path   string
	folder disk.Dir
	lock   *flock.Flock

	mu       sync.Mutex // orders updates, and guards identity once the node is a member
	identity identity   // as it is on disk
}

// openDirectory locks a data directory and counts a boot. An empty one becomes a new node.
func openDirectory(path string) (*directory, error) {
	folder, err := disk.OpenDir(path)
	if err != nil {
		return nil, fmt.Errorf("cannot make the data directory: %w", err)
	}
	d := &directory{path: path, folder: folder, lock: flock.New(filepath.Join(path, lockFile))}
	locked, err := d.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("cannot lock the data directory: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("the data directory %s is in use by another node", path)
	}
	if err = d.readIdentity(); err == nil {
		err = d.update(func(id *identity) { id.Boot++ })
	}
	if err != nil {
		return nil, errors.Join(err, d.lock.Close())
	}
	return d, nil
}

func (d *directory) file(name string) string { return filepath.Join(d.path, name) }

func (d *directory) readIdentity() error {
	path := d.file(identityFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(d.file(stateFile)); err == nil {
			return d.incomplete(identityFile)
		}
		d.identity = identity{Version: formatVersion, Node: peer.NewNodeID()}
		return nil
	}
	if err != nil {
		return err
	}
	// A newer format may fail to decode, and should be named as the cause.
	err = json.Unmarshal(data, &d.identity)
	if d.identity.Version > formatVersion {
		return checkVersion(path, d.identity.Version)
	}
	if err != nil || d.identity.Version != formatVersion || d.identity.Node == 0 {
		return fmt.Errorf("%s is damaged: empty the data directory to join as a new node", path)
	}
	if d.identity.Removed && d.identity.MayReturn {
		d.identity = identity{Version: formatVersion, Node: peer.NewNodeID()}
		return errors.Join(os.RemoveAll(d.file(stateFile)), os.RemoveAll(d.file(groupFolder)), d.folder.Sync())
	}
	// Under its old id, a replica that has forgotten its log could undo decisions.
	if _, err := os.Stat(d.file(groupFolder)); err != nil && d.identity.Cluster != 0 && d.identity.Recovery == nil {
		return d.incomplete(groupFolder + " folder")
	}
	return nil
}

// markMember records that this node has a cluster, and so must have its files from now on.
func (d *directory) markMember(cluster peer.ClusterID, peers []peer.Contact) error {
	if _, err := disk.OpenDir(d.file(groupFolder)); err != nil {
		return err
	}
	return d.update(func(id *identity) { id.Cluster, id.Accepted, id.Recovery, id.Peers = cluster, nil, nil, peers })
}

func (d *directory) incomplete(missing string) error {
	return fmt.Errorf("the data directory %s has lost its %s: put it back, or empty the directory to join as a new node",
		d.path, missing)
}

// update changes the identity, durably and atomically.
func (d *directory) update(change func(*identity)) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	next := d.identity
	if change(&next); reflect.DeepEqual(next, d.identity) {
		return nil
	}
	err := renameio.WriteFile(d.file(identityFile), append(toJSON(next), '\n'), 0o600, renameio.WithTempDir(d.path))
	if err == nil {
		err = d.folder.Sync() // renameio syncs only the file
	}
	if err != nil {
		return fmt.Errorf("cannot save this node's identity: %w", err)
	}
	d.identity = next
	return nil
}
