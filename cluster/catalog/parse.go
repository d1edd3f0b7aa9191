package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/flotilla-cache/flotilla/internal/size"
)

// These are the Parse functions that several settings share.

func integerIn(least, most int64) func(string) (string, error) {
	return func(text string) (string, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return "", errors.New("argument couldn't be parsed into an integer")
		} else if n < least || n > most {
			return "", fmt.Errorf("argument must be between %d and %d inclusive", least, most)
		}
		return strconv.FormatInt(n, 10), nil
	}
}

func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		if text = strings.ToLower(text); slices.Contains(choices, text) {
			return text, nil
		}
		return "", fmt.Errorf("argument(s) must be one of the following: %s", strings.Join(choices, ", "))
	}
}

func byteCount(text string) (string, error) {
	n, err := size.Parse(text)
	if err != nil {
		return "", errors.New("argument must be a memory value")
	}
	return strconv.FormatInt(n, 10), nil
}

func bytesUpTo(most int64) func(string) (string, error) {
	const least = 1 << 20
	return func(text string) (string, error) {
		n, err := size.Parse(text)
		if err != nil || n < least || n > most {
			return "", fmt.Errorf("argument must be between %d and %d inclusive", least, most)
		}
		return strconv.FormatInt(n, 10), nil
	}
}
