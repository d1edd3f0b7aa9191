// Package faults tries to break Flotilla's promises. Clients work on a cluster of
// real processes while a seeded schedule kills, pauses and partitions them, steps
// their clocks, breaks their disks and changes their number. Then every reply is
// checked against what one Redis could have given. docs/guarantees.md has the commands.
//
// The seed fixes the faults and each client's choices, though not the timing.
package faults
