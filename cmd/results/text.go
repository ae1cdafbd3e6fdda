package results

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"shardfs/cmd/internal/console"
)

// pathCell keeps a path one line of UTF-8 from which its bytes can be had again. With
// "./" before it, no spreadsheet takes it for a formula, a number or a date.
func pathCell(path string) string {
	if path == "" || path == "." {
		return path
	}
	return "./" + console.Printable(strings.ReplaceAll(path, `\`, `\\`))
}

// marshal writes YAML that means the same under version 1.1, which Python reads, as under 1.2.
func marshal(value any) ([]byte, error) {
	var root yaml.Node
	if err := root.Encode(value); err != nil {
		return nil, err
	}
	makePlain(&root)
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := encoder.Encode(&root); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return out.Bytes(), err
}

// makePlain quotes every string, and writes numbers without an exponent, since YAML 1.1 takes 1e6 for a string.
func makePlain(n *yaml.Node) {
	switch n.ShortTag() {
	case "!!binary":
		name, _ := base64.StdEncoding.DecodeString(n.Value) // as it was just encoded
		*n = yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: console.Printable(string(name))}
	case "!!str", "!!merge":
		n.Tag, n.Style = "!!str", yaml.DoubleQuotedStyle
	case "!!float":
		if v, err := strconv.ParseFloat(n.Value, 64); err == nil {
			n.Tag = ""
			n.Value = strconv.FormatFloat(v, 'f', -1, 64)
		}
	}
	for i, child := range n.Content {
		isKey := n.Kind == yaml.MappingNode && i%2 == 0
		if !isKey {
			makePlain(child)
		}
	}
}
