// Package formats checks that this build opens the data directories of earlier
// ones, and refuses those of later ones.
//
// Each archive in testdata is a node's data directory, with the replies that the
// node gave before it stopped. A release that changes a stored format adds one:
//
//	go test ./test/formats -run Stored -record NAME
package formats
