// Package cachedb has the stores of which blobs each project has, and of the server's cache.
//
// Package database hands the stores out, and defines their tables and the errors ErrNotFound and ErrFenced.
package cachedb
