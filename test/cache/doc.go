// Package cache tests memory budgets, eviction and ids on real processes.
package cache
