// Package slots maps keys to hash slots, as Redis Cluster does, and slots to
// shards. It depends on the standard library alone.
package slots

import "bytes"

// Count is the number of hash slots.
const Count = 16384

// Slot is a hash slot, below Count.
type Slot uint16

// Of returns the slot of key. If the key has a non-empty hash tag, the text
// between its first "{" and the next "}", only the tag is hashed.
func Of(key []byte) Slot {
	if open := bytes.IndexByte(key, '{'); open >= 0 {
		if length := bytes.IndexByte(key[open+1:], '}'); length > 0 {
			key = key[open+1 : open+1+length]
		}
	}
	return Slot(crc16(key) % Count)
}

// crcTables[n][b] is the CRC of byte b followed by n zero bytes.
var crcTables = makeCRCTables()

func makeCRCTables() (tables [8][256]uint16) {
	const polynomial = 0x1021
	for b := range 256 {
		crc := uint16(b) << 8
		for n := range tables {
			for range 8 {
				crc = crc<<1 ^ polynomial*(crc>>15)
			}
			tables[n][b] = crc
		}
	}
	return tables
}

// crc16 is CRC-16/XMODEM. It takes eight bytes a step, because every command
// pays for it at the proxy and again at each replica.
func crc16(data []byte) (crc uint16) {
	t := &crcTables
	for ; len(data) >= 8; data = data[8:] {
		crc = t[7][data[0]^byte(crc>>8)] ^ t[6][data[1]^byte(crc)] ^
			t[5][data[2]] ^ t[4][data[3]] ^ t[3][data[4]] ^
			t[2][data[5]] ^ t[1][data[6]] ^ t[0][data[7]]
	}
	for _, b := range data {
		crc = crc<<8 ^ t[0][b^byte(crc>>8)]
	}
	return crc
}
