package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"shardfs/cmd/internal/console"
)

// libraryStrings calls visit with each string literal of the library. It leaves out the
// advice of doctor and status, which is written for the command line.
func libraryStrings(t *testing.T, visit func(where token.Position, text string)) {
	positions := token.NewFileSet()
	for _, root := range []string{"../../cache", "../../index", "../../fs"} {
		err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			isAdvice := strings.Contains(path, "/doctor/") || strings.HasSuffix(path, "/status.go") || strings.HasSuffix(path, "/verdict.go")
			if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") || isAdvice {
				return err
			}
			file, err := parser.ParseFile(positions, path, nil, 0)
			if err != nil {
				return err
			}
			for node := range ast.Preorder(file) {
				if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
					visit(positions.Position(literal.Pos()), literal.Value)
				}
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}

func TestTheLibraryNamesSettingsAndTheCommandNamesFlags(t *testing.T) {
	isFlag := map[string]bool{}
	for _, command := range new(app).root().Commands() {
		command.Flags().VisitAll(func(f *pflag.Flag) { isFlag["--"+f.Name] = true })
	}
	flag := regexp.MustCompile(`--[a-z-]+`)
	setting := regexp.MustCompile(`\[(\w*Config\.|WriteIndex|Unmount)[^]]*\]`)
	settings := 0
	libraryStrings(t, func(where token.Position, text string) {
		for _, name := range flag.FindAllString(text, -1) {
			if isFlag[name] {
				t.Errorf("%s names the flag %s", where, name)
			}
		}
		for _, name := range setting.FindAllString(text, -1) {
			settings++
			if !isFlag[flag.FindString(console.ForUser(name))] {
				t.Errorf("%s: the command has no flag for %s", where, name)
			}
		}
	})
	if settings == 0 {
		t.Error("no message names a setting")
	}
}
