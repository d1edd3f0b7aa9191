// Package clients tests Flotilla through real client libraries.
package clients
