//go:build peers

package access

import (
	"testing"

	"github.com/flotilla-cache/flotilla/test/harness"
)

func TestUsersAgreeWithRedis(t *testing.T) {
	t.Parallel()
	program, err := harness.FindRedis()
	check(t, err)
	redis := harness.StartRedis(t, []string{program})
	runUserSteps(t, redis.Dial(), redis.Dial())
}
