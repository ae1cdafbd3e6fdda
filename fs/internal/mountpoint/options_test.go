package mountpoint

import "testing"

func TestExtraOptionsReachTheKernel(t *testing.T) {
	o := Options{Source: "data", MaxRead: 4096, Extra: []string{"nosymfollow", "context=u:r:t:s0:c1,c2", "smackfsroot=*"}}
	err := CheckExtraOptions(o.Extra)
	if err != nil {
		t.Fatal(err)
	}
	want := `default_permissions,max_read=4096,context="u:r:t:s0:c1,c2",smackfsroot=*`
	if o.data() != want {
		t.Errorf("got %s, want %s", o.data(), want)
	}
	want = "ro,nosuid,nodev,subtype=shardfs,fsname=data," + want + ",nosymfollow"
	if o.forFusermount() != want {
		t.Errorf("got %s, want %s", o.forFusermount(), want)
	}
}

func TestOtherExtraOptionsAreRefused(t *testing.T) {
	for _, option := range []string{"", "suid", "context", "context=", `context=a",allow_other`, "smackfsdef=a,allow_other"} {
		if CheckExtraOptions([]string{option}) == nil {
			t.Errorf("%q was accepted", option)
		}
	}
}
