package volume

import (
	"errors"
	"reflect"
	"strings"
	"testing"
)

type texts = map[string]string

var inlineVolume = "csi-" + strings.Repeat("0", 64)

func TestAttributesBecomeFlags(t *testing.T) {
	got, err := Policy{}.Spec(Request{
		ID: "train",
		Attributes: texts{
			"shards": "s3://b/{a,b}.tar\r\n\n  /data/with space\n", "view": "classes ", "index": "/a\n/b",
			"csi.storage.k8s.io/pod.name": "pod", "csi.storage.k8s.io/ephemeral": "false",
		},
		Secret: texts{"HF_TOKEN": "token\n", "header": "A: b"},
	})
	want := Spec{
		Shards: []string{"s3://b/{a,b}.tar", "/data/with space"},
		Flags:  []string{"--index=/a", "--index=/b", "--view=classes"},
		Env:    texts{"HF_TOKEN": "token", "SHARDFS_HEADER": "A: b"},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestNoVolumeMayAskFor(t *testing.T) {
	for want, r := range map[string]Request{
		"shards is needed":         {Attributes: texts{"shards": " \n"}},
		"absolute path":            {Attributes: texts{"shards": "--foreground"}},
		`"cache-dir" is no`:        {Attributes: texts{"shards": "/a", "cache-dir": "/etc"}},
		`"within" is no`:           {Attributes: texts{"shards": "/a", "within": "s3://b"}},
		"volume's secret":          {Attributes: texts{"shards": "/a", "header": "A: hidden"}},
		"cannot be kernel":         {Attributes: texts{"shards": "/a", "read-path": "kernel"}},
		`"AWS_CONFIG_FILE"`:        {Attributes: texts{"shards": "/a"}, Secret: texts{"AWS_CONFIG_FILE": "/hidden"}},
		"cannot name a file":       {Attributes: texts{"shards": "/a"}, Secret: texts{"header": " @/hidden"}},
		"HF_TOKEN in the secret h": {Attributes: texts{"shards": "/a"}, Secret: texts{"HF_TOKEN": "hidden\x00"}},
	} {
		_, err := Policy{}.Spec(r)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAnInlineVolumeMayNotAskFor(t *testing.T) {
	policy := Policy{Prefixes: []string{"s3://b/open", "/data/", "http://store:9000"}}
	for _, c := range []struct{ attributes, secret texts }{
		{attributes: texts{"shards": "s3://b/open-not/"}},
		{attributes: texts{"shards": "s3://b/open/\n/etc"}},
		{attributes: texts{"shards": "@/data/list"}},
		{attributes: texts{"shards": "/data/../etc"}},
		{attributes: texts{"shards": "/data/{.,a}{.,a}/etc"}},
		{attributes: texts{"shards": `/data/\.\./e*`}},
		{attributes: texts{"shards": "http://store:9000@other/"}},
		{attributes: texts{"keys": "/etc/shadow"}},
		{attributes: texts{"exclude-keys": "/etc/shadow"}},
		{attributes: texts{"class-names": "/etc/shadow"}},
		{attributes: texts{"label": "map:/etc/shadow"}},
		{attributes: texts{"file-list": "/data/a\n/etc/shadow"}},
		{attributes: texts{"index": "s3://b/closed/shardfs.index"}},
		{attributes: texts{"endpoint-url": "http://other"}},
		{secret: texts{"AWS_ENDPOINT_URL": "http://other"}},
		{secret: texts{"HF_ENDPOINT": "http://store:90001"}},
		{secret: texts{"AZURE_STORAGE_SERVICE_ENDPOINT": "http://other"}},
		{secret: texts{"AZURE_STORAGE_CONNECTION_STRING": "BlobEndpoint=http://other"}},
		{secret: texts{"AZURE_STORAGE_ACCOUNT": "other/"}},
		{secret: texts{"AWS_REGION": "x.other"}},
		{secret: texts{"GOOGLE_CREDENTIALS_JSON": `{"token_uri": "http://other"}`}},
		{secret: texts{"GOOGLE_CREDENTIALS_JSON": `{"universe_domain": "other"}`}},
	} {
		r := Request{ID: "persistent", Attributes: texts{"shards": "s3://b/open/"}, Secret: c.secret}
		for name, value := range c.attributes {
			r.Attributes[name] = value
		}
		if _, err := policy.Spec(r); err != nil {
			t.Errorf("%v as a PersistentVolume: %v", c, err)
		}
		r.ID = inlineVolume
		if _, err := policy.Spec(r); !errors.Is(err, ErrNotAllowed) {
			t.Errorf("%v: got %v", c, err)
		}
	}
}

func TestAnInlineVolumeIsConfinedToThePrefixesThatItUses(t *testing.T) {
	policy := Policy{Prefixes: []string{"s3://b/open", "gs://unused", "/data"}}
	got, err := policy.Spec(Request{ID: inlineVolume, Attributes: texts{"shards": "s3://b/open\n/data/{00..12}.tar"}})
	want := Spec{Shards: []string{"s3://b/open/", "/data/{00..12}.tar"}, Flags: []string{"--within=s3://b/open", "--within=/data"}, Env: texts{}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestAPrefixMustBeADirectory(t *testing.T) {
	for prefix, want := range map[string]bool{"s3://b": true, "/data/": true, "https://": false, "": false, "data": false, "s3://b/*": false} {
		if err := (Policy{Prefixes: []string{prefix}}).Check(); (err == nil) != want {
			t.Errorf("%q: got %v", prefix, err)
		}
	}
}
