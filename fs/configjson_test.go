package fs

import (
	"encoding/json"
	"os"
	"reflect"
	"testing"

	"shardfs/cache"
	"shardfs/fs/internal/fixture"
)

// fill gives every field a value of its own that is not zero. It fails for a kind of field
// that it does not know, so that a new setting is either tested or noticed.
func fill(t *testing.T, v reflect.Value, name string, next *int) {
	*next++
	switch {
	case name == ".Config.Log" || name == ".Config.Progress":
	case name == ".Config.Cache":
		v.Set(reflect.ValueOf(cache.Config{Path: cache.Blocks, Memory: 1 << 60, DiskSize: cache.AutoSize})) // no others are used
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			fill(t, value, name+"."+field.Name, next)
		}
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), name, next)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(t, v.Index(0), name, next)
	case v.Type() == reflect.TypeFor[map[string]string]():
		v.Set(reflect.ValueOf(map[string]string{"plain": "\x00text", "\xff": name + "\xfe"}))
	case v.Kind() == reflect.String:
		v.SetString(name + " is not UTF-8: \xff")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(int64(*next))
	case v.CanUint():
		v.SetUint(uint64(*next))
	default:
		t.Fatalf("%s is a %s, which this test cannot fill", name, v.Type())
	}
}

func fullConfig(t *testing.T) (cfg MountConfig) {
	fill(t, reflect.ValueOf(&cfg).Elem(), "", new(int))
	return cfg
}

func roundTrip(t *testing.T, cfg MountConfig) (got MountConfig) {
	data, err := json.Marshal(cfg)
	fixture.Check(t, err)
	fixture.Check(t, json.Unmarshal(data, &got))
	return got
}

func TestEverySettingSurvivesJSON(t *testing.T) {
	cfg := fullConfig(t)
	got := roundTrip(t, cfg)
	if !reflect.DeepEqual(got, fullConfig(t)) {
		t.Errorf("got  %#v\nwant %#v", got, fullConfig(t))
	}
	if !reflect.DeepEqual(cfg, fullConfig(t)) {
		t.Error("storing it has changed it")
	}
}

func TestAnEmptyEnvironmentStaysApartFromNone(t *testing.T) {
	empty := MountConfig{Config: Config{Env: map[string]string{}}}
	fixture.Equal(t, []bool{roundTrip(t, empty).Env == nil, roundTrip(t, MountConfig{}).Env == nil}, "[false true]")
}

func TestARestartedServerTakesOnlyItsOwnSettingsFromItsCaller(t *testing.T) {
	want := fullConfig(t)
	want.Headers = []string{"@" + t.TempDir() + "/gone"}
	data, err := json.Marshal(want)
	fixture.Check(t, err)
	own := MountConfig{Config: Config{Label: "dir", Log: new(fixture.Log).Logger()}, Supervisor: os.Getpid()}
	got, err := checkpoint{Config: data, SentHeaders: []string{"A: b"}}.config(own)
	fixture.Check(t, err)
	want.Log, want.LogFile, want.Supervisor, want.Headers = own.Log, false, own.Supervisor, []string{"A: b"}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}
