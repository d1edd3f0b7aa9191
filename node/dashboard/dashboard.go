// Package dashboard serves a read-only page that draws /status.
package dashboard

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed web
var files embed.FS

// policy lets the page load nothing but its own files, whatever a node's name holds.
const policy = "default-src 'self'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

// Handler serves the page at the root. Its links are relative, so a reverse
// proxy may put it under any path.
func Handler() http.Handler {
	web, _ := fs.Sub(files, "web") // fails only for an invalid name
	server := http.FileServerFS(web)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		server.ServeHTTP(w, r)
	})
}
