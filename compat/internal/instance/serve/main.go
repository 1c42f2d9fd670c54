// Command serve runs one instance, which takes calls on standard input until that ends.
package main

import (
	"log"
	"os"

	"github.com/resicache/resicache-go/compat/internal/instance"
)

func main() {
	if err := instance.Serve(instance.Pipes{ReadCloser: os.Stdin, Writer: os.Stdout}); err != nil {
		log.Fatal(err)
	}
}
