// Package monitoring tests what real nodes tell operators and their tools.
//
// The tests behind the tag "peers" need redis-server, redis-cli, promtool and
// prometheus-redis-exporter on PATH. That of the dashboard needs chromium and
// chromedriver, and saves pictures if given -screenshots DIR:
//
//	go test -tags browser -run Dashboard ./test/monitoring
package monitoring
