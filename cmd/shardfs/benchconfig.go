package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"

	"shardfs/fs"
)

const maxConfig = 1 << 20

// addConfigFlag has a YAML file set the flags that were not given. check then sees them all.
func addConfigFlag(cmd *cobra.Command, check func() error) {
	var path string
	cmd.Flags().Var(checkedFlag{&path, "FILE", checkPath}, "config",
		"take the flags that are not given from YAML, such as a run's metadata.yaml")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if path != "" {
			if err := applyConfig(cmd, path); err != nil {
				return fmt.Errorf("--config %s: %w", path, err)
			}
		}
		return check()
	}
}

// settingsOf returns the flags that bear on a result, as applyConfig takes them.
func settingsOf(flags *pflag.FlagSet) map[string]any {
	settings := map[string]any{}
	flags.VisitAll(func(f *pflag.Flag) {
		var value any = f.Value.String()
		exact, ok := f.Value.(interface{ exact() any })
		if ok {
			value = exact.exact()
		} else if isSwitch(f) {
			value = value == "true"
		}
		if !slices.Contains([]string{"help", "config", "json", "out", "run-name"}, f.Name) {
			settings[strings.ReplaceAll(f.Name, "-", "_")] = value
		}
	})
	return settings
}

func isSwitch(f *pflag.Flag) bool { return f.Value.Type() == "bool" }

// A setting is a name and its value in a mapping.
type setting struct {
	name  string
	line  int
	value *yaml.Node
}

func (s setting) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s %w", s.line, s.name, fmt.Errorf(format, args...))
}

// applyConfig lets a workload's own section win over the top of the file, where one
// setting may serve several workloads.
func applyConfig(cmd *cobra.Command, path string) error {
	top, err := readConfig(path)
	if err != nil {
		return err
	}
	if len(top) == 0 {
		return errors.New("it has no settings")
	}
	i := slices.IndexFunc(top, func(s setting) bool { return s.name == "settings" })
	if i >= 0 && top[0].name == "format" {
		top, err = settingsIn(top[i].value)
		if err != nil {
			return err
		}
	}
	workloads := slices.DeleteFunc(slices.Clone(cmd.Parent().Commands()), func(c *cobra.Command) bool {
		return c.Flags().Lookup("config") == nil
	})
	var own, shared []setting
	for _, s := range top {
		i := slices.IndexFunc(workloads, func(c *cobra.Command) bool { return c.Name() == s.name })
		if i >= 0 {
			section, err := sectionOf(workloads[i], s)
			if err != nil {
				return err
			}
			if workloads[i] == cmd {
				own = section
			}
			continue
		}
		if !slices.ContainsFunc(workloads, func(c *cobra.Command) bool { return s.flagOf(c) != nil }) {
			return s.errorf("is no workload and no flag of one")
		}
		shared = append(shared, s)
	}
	for _, s := range slices.Concat(shared, own) {
		f := s.flagOf(cmd)
		if f != nil && !f.Changed {
			if err := s.apply(f); err != nil {
				return err
			}
		}
	}
	return nil
}

func sectionOf(workload *cobra.Command, s setting) ([]setting, error) {
	section, err := settingsIn(s.value)
	for _, inner := range section {
		if inner.flagOf(workload) == nil {
			return nil, inner.errorf("is no flag of %s", s.name)
		}
	}
	return section, err
}

func (s setting) flagOf(cmd *cobra.Command) *pflag.Flag {
	if s.name == "help" || s.name == "config" {
		return nil
	}
	return cmd.Flags().Lookup(s.name)
}

// apply hands over the text as it was typed, so that a run named 007 or no keeps its name.
func (s setting) apply(f *pflag.Flag) error {
	if s.value.Kind != yaml.ScalarNode || s.value.ShortTag() == "!!null" {
		return s.errorf("needs one value")
	}
	text := s.value.Value
	if isSwitch(f) {
		var on bool
		if s.value.Decode(&on) != nil {
			return s.errorf("is %q; want true or false", text)
		}
		text = fmt.Sprint(on)
	}
	if err := f.Value.Set(text); err != nil {
		return s.errorf("is %q; %w", text, err)
	}
	return nil
}

func readConfig(path string) ([]setting, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxConfig+1))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	if len(data) > maxConfig {
		return nil, errors.New("it is too large for a file of settings")
	}
	text, err := fs.DecodeText(data)
	if err != nil {
		return nil, err
	}
	var all []setting
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return all, nil
		}
		if err != nil {
			return nil, err
		}
		settings, err := settingsIn(document.Content[0])
		if err == nil && len(all) > 0 && len(settings) > 0 {
			err = fmt.Errorf("line %d: a second document begins; keep one in a file", document.Line)
		}
		all = append(all, settings...)
		if err != nil {
			return nil, err
		}
	}
}

func resolved(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func settingsIn(mapping *yaml.Node) (all []setting, err error) {
	if mapping.Kind != yaml.MappingNode && mapping.ShortTag() != "!!null" {
		return nil, fmt.Errorf("line %d: want lines such as 'workers: 8'", mapping.Line)
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		s := setting{strings.ReplaceAll(resolved(pair[0]).Value, "_", "-"), pair[0].Line, resolved(pair[1])}
		if slices.ContainsFunc(all, func(earlier setting) bool { return earlier.name == s.name }) {
			return nil, s.errorf("is set twice")
		}
		all = append(all, s)
	}
	return all, nil
}
