// Command hub serves a directory as the Hugging Face Hub, on loopback, for tests outside test/. It prints its URL.
package main

import (
	"fmt"
	"os"

	"shardfs/test/internal/store"
)

func main() {
	s := store.Start(os.Args[1], store.Speed{})
	s.Intercept(store.NewHub(s).Serve)
	fmt.Println(s.URL)
	select {}
}
