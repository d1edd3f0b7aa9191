// Package scaling tests, on real processes, that a cluster grows, shrinks and
// heals under load. Flags scale the tests up: see docs/scaling.md.
package scaling
