// Package command holds the one table of commands, and the handlers of those
// that work on data. Routing, COMMAND, ACL and the command reference derive
// from the table.
//
// A handler is a function of the logical state, its arguments, the gate's time
// and the call's seed. It validates first and changes afterwards, so an error
// leaves nothing changed.
package command

import "github.com/flotilla-cache/flotilla/internal/resp"

// Handler runs a command whose arity is right. If it returns an error, the
// error's text replaces whatever it has written.
type Handler func(c *Call) error

// Spec is one row of the table: a command or a subcommand.
type Spec struct {
	// Name is in lower case. A subcommand's is "object|encoding", and its
	// container needs a row too, anywhere in the table.
	Name string
	// Arity counts the name too. A negative one is a minimum.
	Arity int
	Flags Flag
	// ACL holds the categories that do not follow from Flags and Group. The
	// table adds those that do.
	ACL Category
	// KeyAt lists the keys that have regular positions.
	KeyAt []KeyRange
	// ChannelsAt places shard channels, which COMMAND reports as keys so that
	// cluster clients route by them.
	ChannelsAt KeyRange
	// FindKeys, if set, appends the positions of all keys to dst, and KeyAt
	// then only informs COMMAND. It must cope with any arguments that fit Arity.
	FindKeys func(args [][]byte, dst []KeyPos) []KeyPos
	Spread   Spread
	Merge    Merge
	// Group is that of a subcommand's container, or else of the row's list in the
	// table, unless the row sets it.
	Group   Group
	Summary string
	// Usage shows a subcommand's arguments in HELP, as in "<key> [FULL]".
	Usage string
	// Differs lists each difference from Redis, with its reason.
	Differs []string
	// Refusal, if set, is why the command never runs.
	Refusal string
	// Run is nil for a container, and for commands that the proxy serves.
	Run Handler

	// ID numbers the rows of a table densely from 0. It differs between
	// releases, so it must not be stored or sent.
	ID int
	// Subcommands are a container's rows, and Container leads back from each.
	// The table fills them in.
	Subcommands []*Spec
	Container   *Spec
}

// Flag is a set of Redis's command flags.
type Flag uint32

// The flags, in the order in which COMMAND lists them.
const (
	Write Flag = 1 << iota
	ReadOnly
	DenyOOM
	Admin
	PubSub
	NoScript
	Blocking
	Loading
	Stale
	SkipMonitor
	SkipSlowlog
	Fast
	NoAuth
	NoMandatoryKeys
	NoMulti
	MovableKeys
	AllowBusy
	// Signals marks a command that signals other clients, such as a list or
	// stream push, and so waits for its connection's earlier writes.
	Signals
	// HiddenKeys marks a command that may read keys beyond those that Keys
	// finds, as SORT does through BY and GET.
	HiddenKeys
	// Script marks a command that runs Lua, which may use any keys.
	Script
)

// Is reports whether the command has any of the flags.
func (s *Spec) Is(flags Flag) bool { return s.Flags&flags != 0 }

// Category is a set of ACL categories.
type Category uint32

// The categories, in the order in which COMMAND lists them.
const (
	ACLKeyspace Category = 1 << iota
	ACLRead
	ACLWrite
	ACLSet
	ACLSortedSet
	ACLList
	ACLHash
	ACLString
	ACLBitmap
	ACLHyperLogLog
	ACLGeo
	ACLStream
	ACLPubSub
	ACLAdmin
	ACLFast
	ACLSlow
	ACLBlocking
	ACLDangerous
	ACLConnection
	ACLTransaction
	ACLScripting
)

// Group is a section of the command reference, named as in COMMAND DOCS.
type Group string

// The groups.
const (
	GroupGeneric      Group = "generic"
	GroupString       Group = "string"
	GroupBitmap       Group = "bitmap"
	GroupHash         Group = "hash"
	GroupSet          Group = "set"
	GroupList         Group = "list"
	GroupSortedSet    Group = "sorted-set"
	GroupGeo          Group = "geo"
	GroupStream       Group = "stream"
	GroupHyperLogLog  Group = "hyperloglog"
	GroupConnection   Group = "connection"
	GroupServer       Group = "server"
	GroupPubSub       Group = "pubsub"
	GroupTransactions Group = "transactions"
	GroupScripting    Group = "scripting"
	GroupCluster      Group = "cluster"
	GroupIDs          Group = "ids"
)

// Spread says how a command runs when there are several shards.
type Spread uint8

// The ways to spread.
const (
	// Gather runs the one handler where it can see all of the keys.
	Gather Spread = iota
	// Split gives each shard the same command with its own keys, each with the
	// KeyAt[0].Step-1 arguments that follow it.
	Split
	// EveryShard runs the command on each shard.
	EveryShard
	// ByCursor runs it on the owner of the slot in its first argument, a cursor.
	ByCursor
	// AnyShard tries shards in random order until a reply is not null.
	AnyShard
	// FirstKey runs it with one key at a time, until a reply is not null.
	FirstKey
	// PerStream runs it with each stream alone, and joins the replies.
	PerStream
	// MoveElement pushes to its second key what it pops from its first.
	MoveElement
	// MoveMember adds to its second key what it removes from its first.
	MoveMember
)

// Merge says how the replies of Split or EveryShard become one.
type Merge uint8

// The ways to merge. An error from any shard is the reply.
const (
	// MergeOK gives +OK.
	MergeOK Merge = iota
	// MergeSum adds integers.
	MergeSum
	// MergeByPosition puts each element of the arrays where its key was.
	MergeByPosition
	// MergeConcat joins arrays.
	MergeConcat
)

// KeyMode says what a command does to a key.
type KeyMode uint8

// The modes.
const (
	// KeyInspect looks at a key's existence, type or length (STRLEN).
	KeyInspect KeyMode = iota
	// KeyRead returns or copies a key's data (GET).
	KeyRead
	// KeyWrite changes a key without revealing its data (LPUSH, HDEL).
	KeyWrite
	// KeyReadWrite changes a key and reveals its data (INCR, LPOP).
	KeyReadWrite
	// KeyOverwrite replaces a key whatever it held (MSET, a STORE's target).
	KeyOverwrite
	// KeyRemove deletes a key whatever it held (DEL).
	KeyRemove
)

// Written reports whether the command may change the key.
func (m KeyMode) Written() bool { return m >= KeyWrite }

// KeyPos is a key among a command's arguments.
type KeyPos struct {
	// Index counts from the command's name, which is 0.
	Index int
	Mode  KeyMode
}

// KeyRange describes keys at regular positions.
type KeyRange struct {
	// Last counts from the end if it is negative: -1 is the last argument.
	First, Last, Step int
	// Counted says that the argument before First gives the number of keys,
	// and that Last means nothing.
	Counted bool
	Mode    KeyMode
	// Vary, if set, gives the mode for a command's arguments, and Mode is the
	// most that it can be.
	Vary func(args [][]byte) KeyMode
}

// varyingKey is oneKey for a command whose options decide the mode.
func varyingKey(mode func(args [][]byte) KeyMode) []KeyRange {
	return []KeyRange{{First: 1, Last: 1, Step: 1, Mode: KeyReadWrite, Vary: mode}}
}

// oneKey describes a command whose only key is its first argument.
func oneKey(mode KeyMode) []KeyRange { return []KeyRange{keyAt(1, mode)} }

func keyAt(index int, mode KeyMode) KeyRange { return keysFrom(index, index, mode) }

func keysFrom(first, last int, mode KeyMode) KeyRange {
	return KeyRange{First: first, Last: last, Step: 1, Mode: mode}
}

// countedKeys describes keys that follow their number, which is at countIndex.
func countedKeys(countIndex int, mode KeyMode) KeyRange {
	return KeyRange{First: countIndex + 1, Step: 1, Counted: true, Mode: mode}
}

// Keys appends the positions of the keys in args, which must fit the arity, to
// dst. Keys behind an invalid count, or in pairs of which one is cut short, are
// left out, as the handler will refuse the command.
func (s *Spec) Keys(args [][]byte, dst []KeyPos) []KeyPos {
	if s.FindKeys != nil {
		return s.FindKeys(args, dst)
	}
	for i := range s.KeyAt {
		r := &s.KeyAt[i]
		mode := r.Mode
		if r.Vary != nil {
			mode = r.Vary(args)
		}
		for index, last := r.First, r.last(args); index <= last; index += r.Step {
			dst = append(dst, KeyPos{index, mode})
		}
	}
	return dst
}

func (r *KeyRange) last(args [][]byte) int {
	switch {
	case r.Counted:
		n, ok := resp.ParseInt(args[r.First-1])
		if !ok || n < 0 || n > int64((len(args)-r.First)/r.Step) {
			return 0
		}
		return r.First + (int(n)-1)*r.Step
	case r.Step > 1 && (len(args)-r.First)%r.Step != 0:
		return 0
	case r.Last < 0:
		return len(args) + r.Last
	default:
		return min(r.Last, len(args)-1)
	}
}
