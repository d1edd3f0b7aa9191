package node

import (
	"fmt"
	"strings"

	"github.com/flotilla-cache/flotilla/internal/textfile"
)

const maxSecretBytes = 64 << 10

// Password holds the flags that give the clients' password.
type Password struct {
	Text string `name:"password" placeholder:"TEXT" help:"Password of the default user. Other local users can see a flag: prefer the file."`
	File string `name:"password-file" placeholder:"FILE" help:"File that holds the password."`
}

// Read returns the password, which is empty if there is none.
func (p Password) Read() (string, error) { return readSecret("--password", p.Text, p.File) }

// ClusterSecret holds the flags that give the secret which all nodes share.
type ClusterSecret struct {
	Text string `name:"cluster-secret" placeholder:"TEXT" help:"Secret that admits a node and encrypts the traffic between nodes."`
	File string `name:"cluster-secret-file" placeholder:"FILE" help:"File that holds the cluster secret."`
}

// Read returns the secret, which is empty if there is none.
func (s ClusterSecret) Read() (string, error) { return readSecret("--cluster-secret", s.Text, s.File) }

// readSecret drops the line ending that editors and echo leave behind, which
// also reaches a variable that is filled from a file.
func readSecret(flag, text, path string) (string, error) {
	if path == "" {
		return strings.TrimRight(text, "\r\n"), nil
	}
	if text != "" {
		return "", fmt.Errorf("give %s or %s-file, not both", flag, flag)
	}
	text, err := textfile.Read(path, maxSecretBytes)
	text = strings.TrimRight(text, "\r\n")
	switch {
	case err != nil:
		return "", fmt.Errorf("%s-file: %w", flag, err)
	case text == "":
		return "", fmt.Errorf("%s-file: %s is empty", flag, path)
	case strings.ContainsAny(text, "\r\n"):
		return "", fmt.Errorf("%s-file: %s has more than one line", flag, path)
	}
	return text, nil
}

// guard refuses a port that other machines could use without a secret. If
// --insecure waives that, the node warns once it runs.
func (n *Node) guard(flag string, address Address, secretFlag, secret string) error {
	exposed, err := address.exposed(flag)
	if err != nil || !exposed || secret != "" {
		return err
	}
	if !n.config.Insecure {
		return fmt.Errorf("%s %s is open to other machines: set %s or %s-file, or accept the risk with --insecure",
			flag, address, secretFlag, secretFlag)
	}
	n.warnings = append(n.warnings, fmt.Sprintf("%s %s has no %s: whoever reaches it can read and change all data", flag, address, secretFlag))
	return nil
}
