package volume

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// ErrNotAllowed reports that an inline volume asks for more than the Policy gives.
var ErrNotAllowed = errors.New("not allowed for an inline volume")

// A Policy says what inline volumes may do, since whoever writes a pod writes those. It does not
// bind a PersistentVolume, which only an administrator can make.
type Policy struct {
	// Prefixes are the directories that they may read, as URLs or absolute paths.
	Prefixes []string

	// NodeIdentity lets one without a secret use the node's own credentials.
	NodeIdentity bool
}

// Check reports a prefix that is no directory, or that would allow every host.
func (p Policy) Check() error {
	for _, prefix := range p.Prefixes {
		if !prefixSyntax.MatchString(prefix) {
			return fmt.Errorf("%q must be a directory without wildcards, such as s3://bucket/datasets or /data", prefix)
		}
	}
	return nil
}

var prefixSyntax = regexp.MustCompile(`^(/|[a-z0-9]+://[^/*?{])[^*?{]*$`)

// inlineID matches the ID that kubelet makes up for an inline volume.
var inlineID = regexp.MustCompile(`^csi-[0-9a-f]{64}$`)

// isInline goes by the ID too, since kubelet sets the attribute only if the CSIDriver has podInfoOnMount.
func (r Request) isInline() bool {
	return r.Attributes["csi.storage.k8s.io/ephemeral"] == "true" || inlineID.MatchString(r.ID)
}

// confine checks the places that an inline volume names, and keeps its daemon from reaching any other.
func (p Policy) confine(spec Spec, places []string) (Spec, error) {
	for _, place := range places {
		if !p.allows(place) {
			return Spec{}, fmt.Errorf("%q is %w; an administrator can list its directory with --inline-allow, or make a PersistentVolume", place, ErrNotAllowed)
		}
	}
	if err := p.checkInlineSecret(spec.Env); err != nil {
		return Spec{}, err
	}
	spec.NodeIdentity = spec.NodeIdentity && p.NodeIdentity
	for _, prefix := range p.Prefixes {
		// Only those in use, so that a new prefix leaves other volumes their mounts and caches.
		if slices.ContainsFunc(places, func(place string) bool { return isWithin(place, prefix) }) {
			spec.Flags = append(spec.Flags, "--within="+prefix)
		}
	}
	for i, shards := range spec.Shards {
		// Without its slash, s3://bucket/data is also tried as a file and as the start of names.
		if slices.Contains(p.Prefixes, shards) || slices.Contains(p.Prefixes, shards+"/") {
			spec.Shards[i] = strings.TrimSuffix(shards, "/") + "/"
		}
	}
	return spec, nil
}

var numericRange = regexp.MustCompile(`\{\d+\.\.\d+\}`)

func (p Policy) allows(place string) bool {
	pattern := numericRange.ReplaceAllString(place, "0")
	if strings.Contains(pattern, "..") {
		return false
	}
	// The daemon checks each URL again once it is expanded, but no path. So a path may not have
	// the lists and escapes that could put ".." together.
	if strings.HasPrefix(place, "/") && strings.ContainsAny(pattern, `{\`) {
		return false
	}
	return slices.ContainsFunc(p.Prefixes, func(prefix string) bool { return isWithin(place, prefix) })
}

func isWithin(place, prefix string) bool {
	return strings.HasPrefix(place+"/", strings.TrimSuffix(prefix, "/")+"/")
}
