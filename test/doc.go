// Package test checks Flotilla's promises from outside: its tests start real
// processes, talk to them as clients and operators do, and kill them.
//
// No test asserts a speed; test/bench measures those. Tests that need more than
// Go, such as redis-cli, have the build tag "peers".
package test
