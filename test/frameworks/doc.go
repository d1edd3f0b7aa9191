// Package frameworks runs real job queues and a lock library against a cluster
// that loses a node. The script "run" installs them and starts the tests.
package frameworks
