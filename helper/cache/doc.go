// Package cache fills, lists and frees the directories in which a workspace's
// toolchains keep their caches.
//
// It works unconfined on what commands have written, so it follows no symlink
// out of a cache. It has no compatibility promise.
package cache
