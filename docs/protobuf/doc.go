// Package protobuf holds the protobuf codec that docs/values.md shows. It stands
// apart so that importing resicache does not bring in protobuf.
package protobuf
