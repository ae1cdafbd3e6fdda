// Package volume turns the attributes and the secret of a Kubernetes volume into the description of
// a mount. It decides what a volume may ask for, and touches no file and no network.
package volume

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Request is what kubelet says of a volume.
type Request struct {
	ID         string
	Attributes map[string]string
	Secret     map[string]string
}

// A Spec describes a mount. Volumes with equal Specs share one.
type Spec struct {
	Shards []string
	Flags  []string // of shardfs mount, each as --name=value

	// Revision is any text. It only keeps volumes from sharing a mount of an older state of their shards.
	Revision string

	// Env holds the volume's secret. It must reach no log, file or command line.
	Env map[string]string

	// NodeIdentity lets the mount use the node's own credentials, in place of Env.
	NodeIdentity bool
}

// A valueKind says what the value of an attribute can reach.
type valueKind int

const (
	plain     valueKind = iota
	location            // a path or a URL
	locations           // one of those on each line
	label               // a location if it starts with "map:"
)

// flags lists the flags of shardfs mount that are attributes. A new flag stays out until it is added here.
var flags = map[string]valueKind{
	"cache-size": plain, "class-names": location, "drop-unlabelled": plain, "endpoint-url": location,
	"epoch-tail": plain, "exclude-keys": location, "file-list": locations, "gid": plain, "index": locations,
	"io-timeout": plain, "key-dot": plain, "keys": location, "label": label, "main": plain, "memory": plain,
	"nested": plain, "no-sign-request": plain, "on-error": plain, "predict": plain, "preload": plain,
	"read-path": plain, "requester-pays": plain, "scan": plain, "shuffle-window": plain, "uid": plain,
	"umask": plain, "view": plain,
}

// Spec checks a request, and returns the mount that serves it. No error quotes a secret's value.
func (p Policy) Spec(r Request) (Spec, error) {
	var spec Spec
	var reached []string
	for _, name := range slices.Sorted(maps.Keys(r.Attributes)) {
		value := strings.TrimSpace(r.Attributes[name])
		switch {
		case isFromKubernetes(name):
		case name == "revision":
			spec.Revision = value
		case name == "shards":
			spec.Shards = lines(value)
			reached = append(reached, spec.Shards...)
		default:
			values, places, err := parseFlag(name, value)
			if err != nil {
				return Spec{}, err
			}
			for _, value := range values {
				spec.Flags = append(spec.Flags, "--"+name+"="+value)
			}
			reached = append(reached, places...)
		}
	}
	if len(spec.Shards) == 0 {
		return Spec{}, errors.New("the attribute shards is needed, with a URL or a path on each line")
	}
	for _, place := range reached {
		if !strings.Contains(place, "://") && !strings.HasPrefix(strings.TrimPrefix(place, "@"), "/") {
			return Spec{}, fmt.Errorf("%q is neither a URL nor an absolute path", place)
		}
	}
	var err error
	spec.Env, err = parseSecret(r.Secret)
	if err != nil {
		return Spec{}, err
	}
	spec.NodeIdentity = len(spec.Env) == 0
	if r.isInline() {
		return p.confine(spec, reached)
	}
	return spec, nil
}

// parseFlag returns the values of a flag, and the paths and URLs that they name.
func parseFlag(name, value string) (values, places []string, err error) {
	kind, isKnown := flags[name]
	switch {
	case name == "header":
		return nil, nil, errors.New("header is no attribute, since it holds credentials; put it in the volume's secret")
	case !isKnown:
		return nil, nil, fmt.Errorf("%q is no attribute of a volume; those are shards, revision, %s", name, strings.Join(slices.Sorted(maps.Keys(flags)), ", "))
	case name == "read-path" && value == "kernel":
		return nil, nil, errors.New("read-path cannot be kernel, since the daemon could not take the kernel's views away from a pod")
	}
	values = []string{value}
	switch kind {
	case location:
		places = values
	case locations:
		values = lines(value)
		places = values
	case label:
		if file, isMap := strings.CutPrefix(value, "map:"); isMap {
			places = []string{file}
		}
	}
	return values, places, nil
}

func lines(text string) []string {
	var found []string
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line != "" {
			found = append(found, line)
		}
	}
	return found
}

// isFromKubernetes reports whether an attribute is one that Kubernetes adds, such as the pod's name.
func isFromKubernetes(name string) bool {
	return strings.HasPrefix(name, "csi.storage.k8s.io/") || strings.HasPrefix(name, "storage.kubernetes.io/")
}

// OwnAttributes returns the attributes that the volume's author wrote.
func (r Request) OwnAttributes() map[string]string {
	own := maps.Clone(r.Attributes)
	maps.DeleteFunc(own, func(name, _ string) bool { return isFromKubernetes(name) })
	return own
}
