// Package monitoring tests what real nodes tell operators and their tools. The
// tests behind the tag "peers" need redis-server, redis-cli, promtool,
// prometheus-redis-exporter, chromium and chromedriver on PATH.
package monitoring
