// Slug turns its arguments into a name for a URL.
package main

import (
	"fmt"
	"os"
	"strings"
	"unicode"
)

func slug(title string) string {
	words := strings.FieldsFunc(title, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return strings.ToLower(strings.Join(words, "-"))
}

func main() {
	fmt.Println(slug(strings.Join(os.Args[1:], " ")))
}
