package main

import (
	"strings"
	"testing"
)

func TestMountOptionsBecomeFlags(t *testing.T) {
	known := new(app).mountCommand().Flags()
	for options, want := range map[string]string{
		"nosymfollow":                   "--kernel-option=nosymfollow",
		"nosymfollow,symfollow":         "",
		"symfollow,nosymfollow":         "--kernel-option=nosymfollow",
		"user,noexec,exec":              "--noexec --noexec=false",
		`context="u:r:nfs_t:s0:c1,c2"`:  "--kernel-option=context=u:r:nfs_t:s0:c1,c2",
		"fscontext=a,defcontext=b":      "--kernel-option=fscontext=a --kernel-option=defcontext=b",
		"rootcontext=a,smackfsroot=b":   "--kernel-option=rootcontext=a --kernel-option=smackfsroot=b",
		"iversion,nomand,silent,loud":   "",
		"user=me,nousers,uhelper=udisk": "",
	} {
		flags, err := optionsToFlags(splitOptions(options), known, false)
		got := strings.Join(flags, " ")
		if err != nil || got != want {
			t.Errorf("%s: got %q and error %v, want %q", options, got, err, want)
		}
	}
}
