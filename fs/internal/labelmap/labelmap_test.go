package labelmap

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// show returns the sorted rows as key=label|key=label, or the error.
func show(text string) string {
	labels, err := Parse(text)
	if err != nil {
		return "error: " + err.Error()
	}
	var out []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		out = append(out, key+"="+labels[key])
	}
	return strings.Join(out, "|")
}

const pets = "01=cat|02=dog"

var examples = []struct{ name, text, want string }{
	{"CSV", "01,cat\n02,dog", pets},
	{"TSV", "01\tcat\n02\tdog\n", pets},
	{"semicolons", "01;cat\n02;dog\n", pets},
	{"spaces", "  01   cat \n02\u00a0dog\n", pets},
	{"lined up with tabs", "key\t\tlabel\n01\tcat\n02\t\t\tdog\n", pets},
	{"tabs after commas", "01,\tcat\t\n02\t,dog\n", pets},
	{"Excel's sep line", "sep=|\n01|cat\n02|dog\n", pets},
	{"quotes", ` "01" , 'cat'` + "\n=\"02\",“dog”\n", pets},
	{"invisible spaces", "\u200b01\u00a0,\u00a0cat\n02,dog\u200b\n", pets},
	{"blanks and comments", "# it's \"mine, all; mine\n\n01,cat\n,,\n#03,cow\n02,dog\n", pets},
	{"empty columns", ",01,cat,,\n,02,dog,,\n", pets},
	{"empty labels", "00,\n01,cat\n03\n04,\"\"\n02,dog\n02,\n", pets},
	{"leading slashes", "./01,cat\n/02,dog\n", pets},
	{"an exact repeat", "01,cat\n02,dog\n./01,cat\n", pets},

	{"a header", "File Name,Class\n01,cat\n02,dog\n", pets},
	{"the label first", "label __key__\ncat 01\ndog 02\n", pets},
	{"numpy's header", "# label,key\ncat,01\ndog,02\n", pets},
	{"a comment with both names", "# label, then split, for each, image\n01,cat\n02,dog\n", pets},
	{"the obvious columns", "id,label_name,path,label\n7,x,01,cat\n8,y,02,dog\n", pets},
	{"pandas", ",image,target\n0,01,cat\n1,02,dog\n2,03,\n", pets},
	{"pandas with no names", ",0,1\n0,01,cat\n1,02,dog\n", pets},
	{"concatenated", "key,label\n01,cat\nkey,label\nclass,id\ndog,02\n", pets},
	{"a header below a row", "01,cat\nkey,label\n02,dog\n", pets},
	{"captions", "key,label,caption\n01,cat,\"two\nlines\"\n02,dog,\"so\" he said\n", pets},
	{"a title and a header", "Pets, v2, final\nExported;today\n\nkey;label\n01;cat\n02;dog\n", pets},
	{"a title alone", "Pets of 2024,\n01,cat\n02,dog\n", pets},
	{"a title above spaces", "Class of each image, v2\n01 cat\n02 dog\n", pets},
	{"an unknown header", "photo,species\n01,cat\n", "01=cat|photo=species"},
	{"labels that are column names", "01,file\n02,label\n", "01=file|02=label"},

	{"spaces in a label", "a,golden retriever\n", "a=golden retriever"},
	{"commas in TSV", "a\ttench, Tinca tinca\n", "a=tench, Tinca tinca"},
	{"commas after a semicolon", "a;tench, Tinca tinca\n", "a=tench, Tinca tinca"},
	{"commas in quotes", `"a b" "tench, ""Tinca"""`, `a b=tench, "Tinca"`},
	{"apostrophes and inches", "a,'tis\nb,dogs'\nc,7\" disc\n", "a='tis|b=dogs'|c=7\" disc"},
	{"bytes", "\xe9,caf\xe9\xa0\n", "\xe9=caf\xe9\xa0"},
	{"a key in brackets", "{3f2a},cat\n", "{3f2a}=cat"},
	{"trimZeroFraction numbers", "1.0,3.0\nb,-1.0\nc,2.5\nd,007\n", "1.0=3|b=-1|c=2.5|d=007"},
	{"trimZeroFraction numbers that would merge", "a,3.0\nb,3\nc,4.0\n", "a=3.0|b=3|c=4.0"},

	{"an object", `{"01": "cat", "./02": " dog", "03": null}`, pets},
	{"pairs", `[["01", "cat"], ["02", "dog"]]`, pets},
	{"pairs with a header", `[["label", "key"], ["cat", "01"], ["dog", "02"]]`, pets},
	{"lines of pairs", "[\"01\", \"cat\"]\n[\"02\", \"dog\"]\n", pets},
	{"records", `[{"box": [{}], "id": 1, "file": "01", "label": "cat"}, {"label": "dog", "file": "02"}]`, pets},
	{"JSON Lines", "{\"key\": \"00\"}\n{\"key\": \"01\", \"cls\": \"cat\"}\n\n{\"key\": \"02\", \"cls\": \"dog\"}", pets},
	{"one line of JSON", `{"key": 12345678901234567890, "label": true}`, "12345678901234567890=true"},
	{"JSON numbers", `{"a": 3.0, "b": 3, "c": 0.5}`, "a=3|b=3|c=0.5"},

	{"nothing", " \n", "error: no row has"},
	{"only a header", "key,label\n", "error: no row has"},
	{"only keys", "01\n02\n", "error: no row has"},
	{"an empty array", "[]", "error: no row has"},
	{"two labels", "\na,cat\nb,dog\n./a,cow\n", `error: line 4: key "a" has the label "cow", but "cat" on line 2`},
	{"two labels in JSON", "{\n\"a\": 1,\n\"a\": 2}", `error: line 3: key "a" has the label "2", but "1" on line 2`},
	{"three columns", "01,cat,train\n", `error: line 1: "01,cat,train": it is unclear`},
	{"three words", "a golden retriever\nb cat\n", `error: line 1: "a golden retriever": it is unclear`},
	{"a shifted cell", "01,x,\n02,,x\n", `error: line 2: "02,,x": it is unclear`},
	{"a bare comma", "key,label\na,tench, Tinca\n", `error: line 2: "a,tench, Tinca": it has 3 cells`},
	{"a bare comma before a gap", "key,label,note\na,tench, Tinca,\n", `error: line 2: "a,tench, Tinca,": it has 4 cells`},
	{"a gap among spaces", "key label split\n01 cat val\n02 train\n", `error: line 3: "02 train": it has 2 cells`},
	{"two label columns", "key,class_id,class_name\na,1,cat\n", `error: line 1: "key,class_id,class_name": either "class_id" or "class_name"`},
	{"two key columns", "id,name,label\n1,a,cat\n", `error: line 1: "id,name,label": either "id" or "name"`},
	{"half a header", "digit,image\n1,7\n", `error: line 1: "digit,image": this may be a header`},
	{"keys in an unnamed column", ",label,split\n0,cat,val\n", `error: line 2: "0,cat,val": it is unclear`},
	{"either separator", "a,1;2\nb,3;4\n", "error: either commas or semicolons"},
	{"mixed separators", "01,cat\n02,dog\n03;cow\n", `error: line 3: "03;cow": it lacks the ","`},
	{"an open quote", "01,\"cat\n02,\"dog\"\n", `error: line 1: "01,\"cat": a quote`},
	{"a quote closed late", "01,\"cat\n02,dog\"\n", `error: line 1: "01,\"cat\n02,dog\"": the key or the label has a line break`},
	{"JSON cut short", "{\"a\": 1,\n\"b\": 2", "error: line 2: it is not valid JSON"},
	{"JSON under a comment", "// pets\n{\"a\": 1}", "error: line 1: it is not valid JSON"},
	{"JSON in Latin-1", "{\n\"a\": \"caf\xe9\"}", "error: line 2: it is not UTF-8"},
	{"a list of labels", `["cat", "dog", "cow"]`, "error: line 1: this is neither"},
	{"several labels", `{"a": [1, 2]}`, "error: line 1: a key or a label is an array"},
	{"unknown fields", `[{"photo": "a", "label": 1}]`, "error: line 1: the object has no field for the key"},
	{"changing fields", "{\"id\": 1, \"label\": 1}\n{\"id\": 2, \"label_name\": \"cat\"}", `error: line 2: the label is in "label_name"`},
}

func TestExamples(t *testing.T) {
	for _, c := range examples {
		if got := show(c.text); got != c.want && (!strings.HasPrefix(c.want, "error: ") || !strings.HasPrefix(got, c.want)) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func pick[T any](rng *rand.Rand, from ...T) T { return from[rng.IntN(len(from))] }

// save writes rows in a random style.
func save(rng *rand.Rand, rows [][2]string) string {
	keyName, labelName := pick(rng, "key", "__key__", "File Name", "image_id"), pick(rng, "label", "Class", "class_id")
	if rng.IntN(4) == 0 {
		object, records, lines := map[string]string{}, []map[string]string{}, ""
		for _, r := range rows {
			object[r[0]], records = r[1], append(records, map[string]string{keyName: r[0], labelName: r[1]})
			line, _ := json.Marshal(records[len(records)-1])
			lines += string(line) + "\n"
		}
		text, _ := json.MarshalIndent(pick[any](rng, object, records, rows), "", " ")
		return pick(rng, string(text), string(text), lines)
	}
	sep, pad, quoteAll := pick(rng, ",", ";", "\t", " "), pick(rng, "", "", " ", "\u00a0"), rng.IntN(3) == 0
	edge, order := pick(rng, "", "", sep), []int{0, 1}
	if rng.IntN(3) > 0 {
		rows, order = append([][2]string{{keyName, labelName}}, rows...), pick(rng, []int{0, 1}, []int{1, 0}, []int{2, 1, 0})
	}
	text := pick(rng, "", "\n", "Pets for run 7\n\n", "# saved, by; me\n")
	for _, r := range rows {
		var cells []string
		for _, i := range order {
			cell := append(r[:], "other")[i]
			if quoteAll || strings.ContainsAny(cell, sep+`"`) || sep == " " && strings.Contains(cell, ",") {
				cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
			}
			cells = append(cells, pad+cell+pad)
		}
		text += edge + strings.Join(cells, sep) + edge + pick(rng, "\n", "\n", "\n\n", "\n"+sep+"\n")
	}
	return text
}

func TestEveryStyleReadsTheSame(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		var rows [][2]string
		want := map[string]string{}
		for i := range 1 + rng.IntN(6) {
			key := fmt.Sprintf(pick(rng, "%06d", "train/%d.jpg", "é_%d"), i)
			want[key] = pick(rng, "0", "17", "cat", "file", "golden retriever", "tench, Tinca tinca", `7" disc`, "o'clock", "猫")
			rows = append(rows, [2]string{key, want[key]})
		}
		text := save(rng, rows)
		if got, err := Parse(text); !maps.Equal(got, want) {
			t.Fatalf("%q: got %q, %v, want %q", text, got, err, want)
		}
	}
}

func TestALargeObjectIsNoRecord(t *testing.T) {
	want := map[string]string{"key": "cat", "label": "dog"}
	for i := range 2 * maxFields {
		want[fmt.Sprint(i)] = "cow"
	}
	text, _ := json.Marshal(want)
	if got, err := Parse(string(text)); !maps.Equal(got, want) {
		t.Errorf("got %d labels and %v", len(got), err)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range examples {
		f.Add(c.text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		labels, err := Parse(text)
		if (err == nil) == (len(labels) == 0) {
			t.Fatalf("got %q and %v", labels, err)
		}
		if err != nil && (len(err.Error()) > 1500 || strings.Contains(err.Error(), "\n")) {
			t.Fatalf("the error is not one short line: %q", err)
		}
		for key, label := range labels {
			if key == "" || key[0] == '/' || strings.HasPrefix(key, "./") || label == "" || label != trim(label) {
				t.Fatalf("got the row %q, %q", key, label)
			}
		}
	})
}
