package differential

import (
	"bytes"
	"slices"
	"strings"

	"github.com/flotilla-cache/flotilla/internal/redistest"
	"github.com/flotilla-cache/flotilla/internal/resp"
)

// check says how two replies may differ. The zero value demands the same bytes.
type check struct {
	redistest.Leeway
	// slack is how far apart positive integers may be, as times are.
	slack int64
	// errorsOnly accepts any two replies that are not errors.
	errorsOnly bool
	// unsignedZero takes -0 for 0, as scores do in some of Redis's encodings.
	unsignedZero bool
	// parts has a check for each element of the reply to EXEC or a script.
	parts []check
}

func (c check) accepts(got, want resp.Value, version resp.Version) bool {
	sameLength := got.Kind == want.Kind && len(got.Items) == len(want.Items)
	switch {
	case bytes.Equal(got.Raw, want.Raw):
		return true
	case c.errorsOnly:
		return got.Kind != resp.Error && want.Kind != resp.Error
	case len(c.parts) > 0 && len(c.parts) == len(want.Items) && sameLength:
		for i, part := range c.parts {
			if !part.accepts(got.Items[i], want.Items[i], version) {
				return false
			}
		}
		return true
	case c.slack > 0 && len(want.Items) > 0:
		return sameLength && slices.EqualFunc(got.Items, want.Items, func(a, b resp.Value) bool { return c.accepts(a, b, version) })
	case c.slack > 0 && got.Int > 0 && want.Int > 0:
		return max(got.Int-want.Int, want.Int-got.Int) <= c.slack
	case c.unsignedZero:
		unsign := strings.NewReplacer(`"-0"`, `"0"`, ",-0]", ",0]", ",-0 ", ",0 ").Replace
		return unsign(c.Render(got, version)+" ") == unsign(c.Render(want, version)+" ")
	default:
		return c.Render(got, version) == c.Render(want, version)
	}
}
