// Package cli is the command line that the Go workloads share.
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
)

// Options say whom to ask, and what.
type Options struct {
	URL, Key, Model, Prompt string
}

// Run prints this process's id and then the reply that ask gets, or exits with 1.
func Run(ask func(context.Context, Options) (string, error)) {
	if err := run(ask); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], err)
		os.Exit(1)
	}
}

func run(ask func(context.Context, Options) (string, error)) error {
	options := Options{Key: os.Getenv("OPENAI_API_KEY")}
	flag.StringVar(&options.URL, "url", "", "the API's base URL, such as https://127.0.0.1:18098/v1")
	flag.StringVar(&options.Model, "model", "tracerig-model", "the model")
	flag.StringVar(&options.Prompt, "prompt", "Hello.", "the user's message")
	flag.Parse()
	if options.URL == "" || options.Key == "" {
		return errors.New("give --url, and set OPENAI_API_KEY")
	}
	fmt.Printf("pid=%d\n", os.Getpid())

	reply, err := ask(context.Background(), options)
	if err != nil {
		return err
	}
	_, err = fmt.Println(reply)
	return err
}
