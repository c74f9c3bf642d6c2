// Command library makes one streamed call through the chat package, and never touches net/http itself.
package main

import (
	"context"

	"tracerig/workloads/chat"
	"tracerig/workloads/internal/cli"
)

func main() {
	cli.Run(func(ctx context.Context, options cli.Options) (string, error) {
		client := chat.Client{BaseURL: options.URL, Key: options.Key}
		return client.Complete(ctx, options.Model, chat.Message{Role: "user", Content: options.Prompt})
	})
}
