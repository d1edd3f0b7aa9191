package catalog

import (
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/flotilla-cache/flotilla/internal/resp"
)

// The settings about clients that a proxy answers for by itself.
const (
	MaxClients = "maxclients"
	// RequirePass is a way to change the default user, and is never stored.
	RequirePass = "requirepass"
)

const (
	idleTimeoutSetting = "timeout"
	argumentSetting    = "proto-max-bulk-len"
	requestSetting     = "client-query-buffer-limit"
)

// ClientLimits are those that CONFIG SET can change.
type ClientLimits struct {
	// IdleTimeout is how long a client may say nothing, or zero for ever.
	IdleTimeout time.Duration
	// MaxClients counts on each node that has no flag for it.
	MaxClients int
	Request    resp.Limits
}

func clientSettings() []Setting {
	most := resp.UserLimits()
	return []Setting{
		{idleTimeoutSetting, "0", integerIn(0, math.MaxInt32)},
		{MaxClients, "20000", integerIn(1, math.MaxInt32)},
		{argumentSetting, strconv.Itoa(most.ArgumentBytes), bytesUpTo(int64(most.ArgumentBytes))},
		// Redis's own default, 1gb, is accepted, though a request stops a little short of it.
		{requestSetting, strconv.Itoa(most.RequestBytes), bytesUpTo(1 << 30)},
		{RequirePass, "", func(string) (string, error) {
			return "", errors.New("give it in a CONFIG SET of its own, or as --password")
		}},
	}
}

func (v *View) clientLimits() ClientLimits {
	number := func(name string) int { return int(v.number(name)) }
	request := resp.UserLimits()
	request.ArgumentBytes, request.RequestBytes = number(argumentSetting), min(number(requestSetting), request.RequestBytes)
	return ClientLimits{time.Duration(number(idleTimeoutSetting)) * time.Second, number(MaxClients), request}
}
