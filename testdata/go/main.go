// Command words counts the words on its standard input.
package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
)

func count(r io.Reader) (n int, err error) {
	words := bufio.NewScanner(r)
	for words.Split(bufio.ScanWords); words.Scan(); {
		n++
	}
	return n, words.Err()
}

func main() {
	n, err := count(os.Stdin)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(n, "words")
}
