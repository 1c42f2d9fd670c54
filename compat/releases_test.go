package compat

// releases lists every released commit. Add one when it is released, and never remove one.
var releases = []string{
	"84e5c4aa7c2f2027d27f4fb7192623cc94e2fc69",
}
