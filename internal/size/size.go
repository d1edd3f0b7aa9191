// Package size reads numbers of bytes as redis.conf and Kubernetes write them.
package size

import (
	"fmt"
	"math/big"
	"regexp"
	"strings"
)

var syntax = regexp.MustCompile(`^(\d{1,20}(?:\.\d{1,20})?(?:e\d{1,2})?) ?(?:b|([kmgtp])(b|i|ib)?)?$`)

// Parse reads a size in any letter case. As in redis.conf, k, m, g, t and p are
// powers of 1000, and kb, mb and so on are powers of 1024, as are Ki and KiB.
func Parse(text string) (int64, error) {
	parts := syntax.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return 0, fmt.Errorf("%.40q is not a size such as 512mb, 2gb or 2Gi", text)
	}
	number, prefix, binary := parts[1], parts[2], parts[3] != ""
	amount, _ := new(big.Rat).SetString(number)
	if prefix != "" {
		step := big.NewRat(1000, 1)
		if binary {
			step.SetInt64(1024)
		}
		for range strings.Index("kmgtp", prefix) + 1 {
			amount.Mul(amount, step)
		}
	} else if !amount.IsInt() {
		return 0, fmt.Errorf("%q needs a unit, such as mb or gb", text)
	}
	bytes := new(big.Int).Quo(amount.Num(), amount.Denom())
	if !bytes.IsInt64() {
		return 0, fmt.Errorf("the size %q is too large", text)
	}
	return bytes.Int64(), nil
}

// Bytes is a size that a flag can hold.
type Bytes int64

// UnmarshalText calls Parse.
func (b *Bytes) UnmarshalText(text []byte) error {
	bytes, err := Parse(string(text))
	*b = Bytes(bytes)
	return err
}
