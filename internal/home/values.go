package home

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"gopkg.in/yaml.v3"
)

// This file reads the kinds of values that settings and flags have.

const day = 24 * time.Hour

// ParseSize reads a size such as 20GB or 512MiB. The unit is required.
func ParseSize(text string) (int64, error) {
	size, err := humanize.ParseBigBytes(text)
	isValid := err == nil && size.IsInt64() && size.Sign() > 0
	hasUnit := strings.Trim(text, "0123456789. ") != ""
	// The library drops commas, and would read 1,5GB as 15 GB.
	if !isValid || !hasUnit || strings.Contains(text, ",") {
		return 0, fmt.Errorf("%q is not a size with a unit, such as 20GB or 1.5GiB", text)
	}
	return size.Int64(), nil
}

// ParseLongDuration reads a positive duration such as 72h, or a number of days such as 400d.
func ParseLongDuration(text string) (time.Duration, error) {
	if number, isDays := strings.CutSuffix(text, "d"); isDays {
		// A number of 16 bits cannot overflow a duration.
		days, err := strconv.ParseUint(number, 10, 16)
		if err == nil && days > 0 {
			return time.Duration(days) * day, nil
		}
	}

	duration, err := parseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("%q is not a duration such as 400d or 72h", text)
	}
	return duration, nil
}

func parseDuration(text string) (time.Duration, error) {
	duration, err := time.ParseDuration(text)
	if err != nil || duration <= 0 {
		return 0, fmt.Errorf("%q is not a duration such as 10s", text)
	}
	return duration, nil
}

func parseJobCount(text string) (int, error) {
	count, err := strconv.Atoi(text)
	if err != nil || count < 1 {
		return 0, fmt.Errorf("%q is not a number of jobs from 1 up", text)
	}
	return count, nil
}

func parseSwitch(text string) (bool, error) {
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%q is neither true nor false", text)
	}
	return on, nil
}

// parseLocation reads a path or an address. It refuses a key in PEM form, because a later error would quote the key
// as the name of a file.
func parseLocation(text string) (string, error) {
	if text == "" || strings.Contains(text, "-----BEGIN") {
		return "", errors.New("it takes one path or address, and never a key itself")
	}
	return text, nil
}

// splitWords splits at commas and spaces.
func splitWords(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

// decodeWords reads a list of words, or one string that holds them.
func decodeWords(node *yaml.Node) ([]string, error) {
	var list oneOrMore
	if err := node.Decode(&list); err != nil {
		return nil, errors.New("write a list of words")
	}
	return splitWords(strings.Join(list, " ")), nil
}

// oneOrMore is a list that may be written as its only item.
type oneOrMore []string

func (l *oneOrMore) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.ScalarNode {
		*l = []string{node.Value}
		return nil
	}
	return node.Decode((*[]string)(l))
}
