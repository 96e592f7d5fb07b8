// Package sharder keeps each ring's table.
package sharder

import (
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
)

// Add adds the controller to mgr.
func Add(mgr manager.Manager) error { return nil }

// CacheByObject returns the cache settings that the controller needs.
func CacheByObject() map[client.Object]cache.ByObject { return nil }
