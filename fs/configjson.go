package fs

import (
	"encoding/base64"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	"shardfs/cache"
)

// plainMountConfig is MountConfig without its JSON methods.
type plainMountConfig MountConfig

// storedMountConfig is the form of a MountConfig in JSON. Its Cache hides that of Config, which holds functions.
type storedMountConfig struct {
	plainMountConfig
	Cache storedCache
}

type storedCache struct {
	Path             cache.ReadPath
	Memory, DiskSize int64
}

// MarshalJSON stores every setting but Log and Progress. The result holds the secrets of
// Env, Headers and URLs, so it must be kept as they are.
func (c MountConfig) MarshalJSON() ([]byte, error) {
	mapStrings(reflect.ValueOf(&c).Elem(), escape)
	return json.Marshal(storedMountConfig{plainMountConfig(c), storedCache{c.Cache.Path, c.Cache.Memory, c.Cache.DiskSize}})
}

// UnmarshalJSON replaces every setting but Log and Progress.
func (c *MountConfig) UnmarshalJSON(data []byte) error {
	var stored storedMountConfig
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	restored := MountConfig(stored.plainMountConfig)
	restored.Cache = cache.Config{Path: stored.Cache.Path, Memory: stored.Cache.Memory, DiskSize: stored.Cache.DiskSize}
	restored.Log = c.Log
	restored.Progress = c.Progress
	mapStrings(reflect.ValueOf(&restored).Elem(), unescape)
	*c = restored
	return nil
}

// A path need not be UTF-8, and JSON must be. Such a string is stored as escapeMark and its
// base64. No path or variable can start with that mark.
const escapeMark = "\x00"

func escape(s string) string {
	if utf8.ValidString(s) && !strings.HasPrefix(s, escapeMark) {
		return s
	}
	return escapeMark + base64.StdEncoding.EncodeToString([]byte(s))
}

func unescape(s string) string {
	encoded, isEscaped := strings.CutPrefix(s, escapeMark)
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if !isEscaped || err != nil {
		return s
	}
	return string(decoded)
}

// mapStrings replaces each string in a struct. It gives the struct new slices and maps, since the old ones may be shared.
func mapStrings(v reflect.Value, replace func(string) string) {
	for i := range v.NumField() {
		if !v.Field(i).CanSet() {
			continue
		}
		switch field := v.Field(i).Addr().Interface().(type) {
		case *Config:
			mapStrings(v.Field(i), replace)
		case *string:
			*field = replace(*field)
		case *[]string:
			*field = slices.Clone(*field)
			for n, s := range *field {
				(*field)[n] = replace(s)
			}
		case *map[string]string:
			old := *field
			if old != nil {
				*field = map[string]string{}
			}
			for key, value := range old {
				(*field)[replace(key)] = replace(value)
			}
		}
	}
}
