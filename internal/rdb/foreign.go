package rdb

import (
	"errors"
	"fmt"
)

// What has no counterpart here is read only so far as to name it and find its end.

const (
	typeModule Type = 7
	typeArray  Type = 28
)

// A module's data is a series of tagged items.
const (
	moduleEnd = iota
	moduleSigned
	moduleUnsigned
	moduleFloat
	moduleDouble
	moduleString
)

// skipForeign passes over a value whose Kind is Unsupported, and describes it.
func (d *Decoder) skipForeign(t Type, version Version) string {
	switch {
	case t == typeModule:
		return "the module type " + d.skipModule()
	case t == typeArray && version == Redis88:
		d.skipArray()
		return "Redis 8's array type"
	}
	d.fail(fmt.Errorf("%w: there is no type %d", ErrMalformed, t))
	return ""
}

// skipModule returns the name of a module's type: nine letters of six bits each,
// above a version of ten bits.
func (d *Decoder) skipModule() string {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	id := d.length()
	var name [9]byte
	for i := range name {
		name[i] = letters[id>>(58-6*i)&63]
	}
	d.skipModuleItems()
	return string(name[:])
}

func (d *Decoder) skipModuleItems() {
	var text []byte
	for tag := d.length(); tag != moduleEnd; tag = d.length() {
		switch tag {
		case moduleSigned, moduleUnsigned:
			d.length()
		case moduleFloat:
			d.fixed(4)
		case moduleDouble:
			d.fixed(8)
		default:
			d.require(tag == moduleString)
			text = d.ReadString(text)
		}
	}
}

// skipKeyMeta passes over what a module has attached to the next key.
func (d *Decoder) skipKeyMeta(version Version) string {
	if version == Valkey9 {
		d.fail(fmt.Errorf("%w: it was written while slots were moving", errors.ErrUnsupported))
	}
	for range d.counted {
		d.fixed(4) // The class.
		d.skipModuleItems()
	}
	return "a module's metadata"
}

func (d *Decoder) skipArray() {
	const integer, float = 1, 2
	count := d.length()
	if hasCursor := d.length(); hasCursor != 0 {
		d.length()
	}
	for text := []byte(nil); count > 0 && d.err == nil; count-- {
		if _, tag := d.length(), d.length(); tag == integer || tag == float {
			d.fixed(8)
		} else {
			text = d.ReadString(text)
		}
	}
}
