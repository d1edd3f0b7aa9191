package catalog

import (
	"errors"
	"strings"

	"github.com/flotilla-cache/flotilla/fsm/keyspace"
)

const (
	// notificationLetters gives the bits of Notifications, in the order in which
	// CONFIG GET lists them. "A" stands for the first ten.
	notificationLetters = "g$lshzxetdnKEm"
	allClasses          = 1<<10 - 1
)

// Notifications is the value of notify-keyspace-events.
type Notifications uint16

// ParseNotifications reads the setting.
func ParseNotifications(text string) (n Notifications, err error) {
	for _, letter := range []byte(text) {
		switch bit := strings.IndexByte(notificationLetters, letter); {
		case letter == 'A':
			n |= allClasses
		case bit < 0:
			return 0, errors.New("Invalid event class character. Use 'Ag$lshzxeKEtmdn'.") //nolint:staticcheck,revive // Redis's words
		default:
			n |= 1 << bit
		}
	}
	return n, nil
}

func (n Notifications) String() string {
	var text []byte
	if n&allClasses == allClasses {
		text, n = []byte("A"), n&^allClasses
	}
	for _, letter := range []byte(notificationLetters) {
		if n.has(letter) {
			text = append(text, letter)
		}
	}
	return string(text)
}

func (n Notifications) has(letter byte) bool {
	return n&(1<<strings.IndexByte(notificationLetters, letter)) != 0
}

// Has reports whether notifications of a class are on.
func (n Notifications) Has(class keyspace.Class) bool { return n.has(byte(class)) }

// ByKey reports whether they go to the channel of their key.
func (n Notifications) ByKey() bool { return n.has('K') }

// ByEvent reports whether they go to the channel of their event.
func (n Notifications) ByEvent() bool { return n.has('E') }
