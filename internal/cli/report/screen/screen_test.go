package screen

import "testing"

func TestPaint(t *testing.T) {
	codes := map[Style]string{Bold: "1", Dim: "2", Red: "31", Green: "32", Yellow: "33", Cyan: "36"}
	for style, code := range codes {
		got := Screen{color: true}.Paint(style, "text")
		if want := "\x1b[" + code + "mtext\x1b[0m"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestWrap(t *testing.T) {
	cases := []struct {
		name, head, text string
		width            int
		want             string
	}{
		{
			name:  "a command stays whole",
			head:  "fix: ",
			text:  "to make room, run `ingot cache prune --all` first",
			width: 36,
			want:  "fix: to make room, run\n     `ingot cache prune --all` first",
		},
		{
			name:  "a long head leaves little room",
			head:  "  ingot.yml:12:3: ",
			text:  "unknown key allow-failures",
			width: 30,
			want:  "  ingot.yml:12:3: unknown key\n      allow-failures",
		},
	}
	for _, c := range cases {
		if got := Wrap(c.head, c.text, c.width); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
