package mountpoint

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Options are those of a mount. Every one is read-only, nosuid and nodev.
type Options struct {
	Source     string // what df shows
	MaxRead    int    // the largest read that the kernel may ask for
	AllowOther bool
	NoExec     bool

	// Extra are further options, which must have passed CheckExtraOptions.
	Extra []string

	// Cover leaves one dead mount under the new one where that is allowed, so that running
	// readers never see the bare directory, which would pass for an empty dataset.
	Cover bool
}

const noSymFollow = "nosymfollow"

// These match the options that label a mount's files. Only SELinux allows a comma in a label.
var (
	selinuxOption = regexp.MustCompile(`^(fs|def|root)?context=[^"\\]+$`)
	smackOption   = regexp.MustCompile(`^smackfs(def|floor|hat|root|transmute)=[^"\\,]+$`)
)

// CheckExtraOptions accepts "nosymfollow" and the labels of SELinux and Smack.
func CheckExtraOptions(options []string) error {
	for _, option := range options {
		if option != noSymFollow && !selinuxOption.MatchString(option) && !smackOption.MatchString(option) {
			return fmt.Errorf("invalid mount option %q; want nosymfollow, or a security label such as context=LABEL", option)
		}
	}
	return nil
}

// flags returns the flags argument of mount(2).
func (o Options) flags() uintptr {
	flags := uintptr(unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV)
	if o.NoExec {
		flags |= unix.MS_NOEXEC
	}
	if slices.Contains(o.Extra, noSymFollow) {
		flags |= unix.MS_NOSYMFOLLOW
	}
	return flags
}

// data returns the options that mount(2) takes as text. With default_permissions, the
// kernel checks permissions.
func (o Options) data() string {
	options := []string{"default_permissions", fmt.Sprint("max_read=", o.MaxRead)}
	if o.AllowOther {
		options = append(options, "allow_other")
	}
	return strings.Join(append(options, o.labels()...), ",")
}

// labels returns the security labels as the kernel takes them.
func (o Options) labels() []string {
	var labels []string
	for _, option := range o.Extra {
		switch {
		case selinuxOption.MatchString(option):
			name, label, _ := strings.Cut(option, "=")
			labels = append(labels, name+`="`+label+`"`)
		case smackOption.MatchString(option):
			labels = append(labels, option)
		}
	}
	return labels
}

var optionEscaper = strings.NewReplacer(`\`, `\\`, `,`, `\,`)

// forFusermount returns all options as fusermount3 takes them. It refuses, by name, those
// that it does not know.
func (o Options) forFusermount() string {
	options := fmt.Sprintf("ro,nosuid,nodev,subtype=%s,fsname=%s,%s", subtype, optionEscaper.Replace(o.Source), o.data())
	if o.NoExec {
		options += ",noexec"
	}
	if slices.Contains(o.Extra, noSymFollow) {
		options += "," + noSymFollow
	}
	return options
}
