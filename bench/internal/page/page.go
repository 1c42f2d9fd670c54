// Package page turns figures into the performance page and its chart.
package page
