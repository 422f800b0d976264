// Package guides holds those examples of the manual that need more than the root module, and their tests.
package guides
