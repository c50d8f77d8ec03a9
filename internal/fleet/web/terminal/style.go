package terminal

import (
	"cmp"
	"strconv"
	"strings"
)

// colour is 0 for the default colour. Otherwise it is one more than an index into a terminal's palette of 16.
type colour uint8

const (
	defaultColour colour = 0
	black         colour = 1
	white         colour = 8
	// grey is bright black, the first of the eight bright colours.
	grey        colour = 9
	brightWhite colour = 16
)

// class returns the stylesheet's class for a colour other than the default.
func (c colour) class() string { return "c" + strconv.Itoa(int(c-black)) }

// Style is the style in which a terminal prints. It carries over from one line to the next. The zero value is the
// default style.
type Style struct {
	foreground, background                   colour
	bold, faint, italic, underlined, inverse bool
}

// class returns the stylesheet's classes for a style. It uses either the background or the foreground, and never
// both, so that whatever a job prints has enough contrast to be read.
func (s *Style) class() string {
	background := s.background
	if s.inverse {
		background = cmp.Or(s.foreground, white)
	}
	names := make([]string, 0, 4)
	switch {
	case background != defaultColour && background != black && background != grey:
		names = append(names, "on "+background.class())
	case s.foreground != defaultColour:
		names = append(names, s.foreground.class())
	case s.faint:
		names = append(names, grey.class())
	}
	if s.bold {
		names = append(names, "b")
	}
	if s.italic {
		names = append(names, "i")
	}
	if s.underlined {
		names = append(names, "u")
	}
	return strings.Join(names, " ")
}

// The codes that set a colour from the 256-colour palette, or from red, green and blue.
const (
	extendedForeground = 38
	extendedBackground = 48
	extendedUnderline  = 58
)

// apply applies the parameters of a Select Graphic Rendition sequence. Semicolons separate its codes, and colons
// separate a code from its arguments.
func (s *Style) apply(parameters string) {
	// These characters mark a private sequence, which sets no style.
	if strings.ContainsAny(parameters, "<=>?") {
		return
	}
	remaining := strings.Split(parameters, ";")
	for len(remaining) > 0 {
		codeText, argumentText, hasArguments := strings.Cut(remaining[0], ":")
		remaining = remaining[1:]
		// A code that is empty or malformed counts as 0.
		code, _ := strconv.Atoi(codeText)
		var arguments []string
		if hasArguments {
			arguments = strings.Split(argumentText, ":")
		}

		isExtended := code == extendedForeground || code == extendedBackground || code == extendedUnderline
		if isExtended && !hasArguments {
			// Most programs separate a colour's arguments with semicolons too.
			count := countColourArguments(remaining)
			arguments = remaining[:count]
			remaining = remaining[count:]
		}
		s.applyCode(code, arguments)
	}
}

// applyCode applies one code of ECMA-48, and ignores those that the page cannot show.
func (s *Style) applyCode(code int, arguments []string) {
	switch {
	case code == 0:
		*s = Style{}
	case code == 1:
		s.bold = true
	case code == 2:
		s.faint = true
	case code == 22:
		s.bold = false
		s.faint = false
	case code == 3, code == 23:
		s.italic = code == 3
	case code == 4:
		// The argument selects a kind of underline, of which 0 is none.
		s.underlined = len(arguments) == 0 || arguments[len(arguments)-1] != "0"
	case code == 24:
		s.underlined = false
	case code == 7, code == 27:
		s.inverse = code == 7
	case code >= 30 && code <= 37:
		s.foreground = black + colour(code-30)
	case code >= 90 && code <= 97:
		s.foreground = grey + colour(code-90)
	case code >= 40 && code <= 47:
		s.background = black + colour(code-40)
	case code >= 100 && code <= 107:
		s.background = grey + colour(code-100)
	case code == 39:
		s.foreground = defaultColour
	case code == 49:
		s.background = defaultColour
	case code == extendedForeground:
		s.foreground = extendedColour(arguments)
	case code == extendedBackground:
		s.background = extendedColour(arguments)
	}
}

// The first argument of an extended colour selects how the other arguments give the colour.
const (
	byRGB   = "2"
	byIndex = "5"
)

// countColourArguments returns how many of the parameters after an extended colour's code are its arguments.
func countColourArguments(parameters []string) int {
	switch {
	case len(parameters) == 0:
		return 0
	case parameters[0] == byIndex:
		return min(len(parameters), 2)
	case parameters[0] == byRGB:
		return min(len(parameters), 4)
	default:
		return 1
	}
}

// extendedColour returns whichever of the 16 colours is nearest to an extended colour. The page cannot show the exact
// colour, as its content security policy forbids style attributes.
func extendedColour(arguments []string) colour {
	number := func(text string) int {
		value, _ := strconv.ParseUint(text, 10, 8)
		return int(value)
	}
	switch {
	case len(arguments) >= 4 && arguments[0] == byRGB:
		// The ID of a colour space may come before the three values.
		rgb := arguments[len(arguments)-3:]
		return nearestColour(number(rgb[0]), number(rgb[1]), number(rgb[2]))
	case len(arguments) == 2 && arguments[0] == byIndex:
		return indexedColour(number(arguments[1]))
	default:
		return defaultColour
	}
}

// indexedColour returns the nearest colour to an entry of the 256-colour palette. That palette has the 16 colours, then
// a cube with six levels each of red, green and blue, and then 24 greys.
func indexedColour(index int) colour {
	const firstOfCube, firstGrey, cubeStep = 16, 232, 51
	switch {
	case index < firstOfCube:
		return black + colour(index)
	case index < firstGrey:
		cube := index - firstOfCube
		return nearestColour(cube/36*cubeStep, cube/6%6*cubeStep, cube%6*cubeStep)
	default:
		level := (index-firstGrey)*10 + 8
		return nearestColour(level, level, level)
	}
}

// nearestColour returns the nearest colour to values of red, green and blue from 0 to 255.
func nearestColour(red, green, blue int) colour {
	// A colour whose three values differ by less than minSpread counts as a shade of grey.
	const minSpread = 40
	highest := max(red, green, blue)
	lowest := min(red, green, blue)
	if highest-lowest < minSpread {
		shades := [...]colour{black, grey, white, brightWhite}
		return shades[highest*len(shades)/256]
	}
	// An index into the palette has one bit each for red, green and blue.
	nearest := black
	for bit, value := range []int{red, green, blue} {
		if 2*value >= highest+lowest {
			nearest += 1 << bit
		}
	}
	return nearest
}
