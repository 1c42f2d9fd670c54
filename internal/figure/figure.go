// Package figure writes numbers for the evidence pages.
package figure

import "fmt"

// Grouped puts a comma between each three digits of a count.
func Grouped(n int) string {
	if n < 1000 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%s,%03d", Grouped(n/1000), n%1000)
}
