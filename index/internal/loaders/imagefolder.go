package loaders

import (
	"cmp"
	"path"
	"slices"
	"strings"
	"unicode/utf8"
)

var imageExtensions = []string{".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp"}

// IsImage reports whether torchvision's ImageFolder takes a file of this name.
func IsImage(name string) bool {
	return slices.Contains(imageExtensions, strings.ToLower(path.Ext(name)))
}

// SortedAsPython returns the indexes of file names in the order that Python sorts them.
func SortedAsPython(names []string) []int {
	order := make([]int, len(names))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return CompareAsPython(names[a], names[b]) })
	return order
}

// CompareAsPython compares file names as Python does.
func CompareAsPython(a, b string) int {
	common := 0
	for common < min(len(a), len(b)) && a[common] == b[common] && a[common] < utf8.RuneSelf {
		common++
	}
	a = a[common:]
	b = b[common:]
	for a != "" && b != "" {
		runeA, sizeA := pythonRune(a)
		runeB, sizeB := pythonRune(b)
		if runeA != runeB {
			return cmp.Compare(runeA, runeB)
		}
		a = a[sizeA:]
		b = b[sizeB:]
	}
	return cmp.Compare(len(a), len(b))
}

// pythonRune decodes a rune as Python does in a file name: a byte that is not UTF-8 becomes a surrogate.
func pythonRune(s string) (r rune, size int) {
	r, size = utf8.DecodeRuneInString(s)
	if r == utf8.RuneError && size == 1 {
		r = 0xdc00 + rune(s[0])
	}
	return r, size
}
