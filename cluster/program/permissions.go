package program

import (
	"github.com/flotilla-cache/flotilla/cluster/acl"
	"github.com/flotilla-cache/flotilla/fsm/command"
)

// maxDecodedBytes bounds the permissions whose decoded form an interpreter keeps.
const maxDecodedBytes = 64 << 10

// warden checks the commands of scripts. A caller's permissions travel with its
// program, so a leader that lags behind ACL SETUSER still applies the new rules.
type warden struct {
	checker      acl.Checker
	decoded      map[string]*acl.User
	decodedBytes int
}

// deny returns nil if the program's caller may run a command.
func (in *Interpreter) deny(spec *command.Spec, args [][]byte) *acl.Denial {
	text, w := in.program.Permissions, &in.warden
	if text == "" {
		return nil
	}
	user := w.decoded[text]
	if user == nil {
		var err error
		if user, err = acl.DecodePermissions(in.Table, text); err != nil {
			return &acl.Denial{Reason: acl.DeniedCommand, Object: spec.Name}
		}
		if w.decoded == nil || w.decodedBytes > maxDecodedBytes {
			w.decoded, w.decodedBytes = map[string]*acl.User{}, 0
		}
		w.decoded[text] = user
		w.decodedBytes += len(text)
	}
	return w.checker.Check(user, spec, args)
}

// permit returns a script's error for a command that its caller may not run.
func (in *Interpreter) permit(spec *command.Spec, args [][]byte) error {
	denial := in.deny(spec, args)
	if denial == nil {
		return nil
	}
	if !denial.Logged() {
		return denial
	}
	if out := in.outcome; len(out.Denials) < acl.MaxLogEntries {
		out.Denials = append(out.Denials, denial.Clipped())
	}
	return command.Error("ERR ACL failure in script: " + denial.Brief())
}

func (h *scriptHost) CheckACL(args [][]byte) (known, allowed bool) {
	spec, err := h.in.Table.Lookup(args)
	return err == nil, err == nil && h.in.deny(spec, args) == nil
}
