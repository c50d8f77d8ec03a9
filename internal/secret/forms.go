package secret

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"encoding/xml"
	"net/url"
	"strings"
)

const (
	// minLine is the shortest line of a multi-line value that is masked when it
	// appears alone. Shorter ones are punctuation, such as the braces of JSON.
	minLine = 4
	// minEncoded is the shortest encoded form. Shorter ones occur by chance.
	minEncoded = 6
)

// wholeForms returns the ways in which programs commonly print a value.
func wholeForms(value string) []string {
	trimmed := strings.TrimSpace(value)
	if trimmed == "" {
		return nil
	}
	var escaped bytes.Buffer
	_ = xml.EscapeText(&escaped, []byte(trimmed))
	forms := []string{
		trimmed,
		strings.ReplaceAll(trimmed, "\n", "\r\n"),
		strings.Join(strings.Fields(trimmed), " "),       // echo $VALUE
		strings.ReplaceAll(trimmed, "'", `'\''`),         // set -x
		strings.ReplaceAll(trimmed, "'", `'"'"'`),        // BusyBox's set -x
		backslashed(trimmed, "\"$\\`"),                   // export -p
		backslashed(trimmed, " !\"$&'()*,;<>?[\\]^`{|}"), // printf %q
		backslashed(trimmed, `'\`),                       // Python's repr
		strings.ReplaceAll(jsonString(trimmed, false), "/", `\/`),
		url.QueryEscape(trimmed),
		url.PathEscape(trimmed),
		strings.ReplaceAll(url.QueryEscape(trimmed), "+", "%20"),
		jsonString(trimmed, true),
		jsonString(trimmed, false),
		escaped.String(),
	}
	forms = append(forms, markupForms(trimmed)...)
	encoded := []string{hex.EncodeToString([]byte(trimmed))}
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		encoded = append(encoded, encoding.EncodeToString([]byte(value)), encoding.EncodeToString([]byte(value+"\n")))
		for offset := range 3 {
			encoded = append(encoded, base64Core(encoding, trimmed, offset))
		}
	}
	for _, form := range encoded {
		if len(form) >= minEncoded {
			forms = append(forms, form)
		}
	}
	return forms
}

// markupForms returns a value as XML and HTML writers escape it. They agree only on & and <.
func markupForms(value string) []string {
	forms := []string{strings.NewReplacer("&", "&amp;", "<", "&lt;").Replace(value)}
	for char, entities := range map[string][]string{">": {"&gt;"}, `"`: {"&quot;", "&#34;"}, "'": {"&apos;", "&#39;", "&#039;", "&#x27;"}} {
		if !strings.Contains(value, char) {
			continue
		}
		for _, form := range forms {
			for _, entity := range entities {
				forms = append(forms, strings.ReplaceAll(form, char, entity))
			}
		}
	}
	return forms
}

func backslashed(value, special string) string {
	var out strings.Builder
	for i := range len(value) {
		if strings.IndexByte(special, value[i]) >= 0 {
			out.WriteByte('\\')
		}
		out.WriteByte(value[i])
	}
	return out.String()
}

// base64Core returns the characters that a value alone determines when it
// follows offset other bytes, as a password follows "user:".
func base64Core(encoding *base64.Encoding, value string, offset int) string {
	const bitsPerChar = 6
	text := encoding.EncodeToString(append(make([]byte, offset), value...))
	start, end := (offset*8+bitsPerChar-1)/bitsPerChar, (offset+len(value))*8/bitsPerChar
	return text[start:max(start, end)]
}

func jsonString(value string, escapeHTML bool) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(escapeHTML)
	_ = encoder.Encode(value)
	return out.String()[1 : out.Len()-len("\"\n")]
}

// lineForms returns the lines of a multi-line value, which a program may
// print with an indent or a prefix.
func lineForms(value string) []string {
	var forms []string
	for line := range strings.Lines(value) {
		if line = strings.TrimSpace(line); len(line) >= minLine {
			forms = append(forms, line)
		}
	}
	return forms
}
