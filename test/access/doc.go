// Package access tests who may do what, and how much of it, on real processes:
// users, TLS, secrets, limits, and the ports for cluster and Sentinel clients.
package access
