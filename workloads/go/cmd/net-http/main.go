// Command net-http makes one Chat Completions call, not streamed, with net/http's default client.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"tracerig/workloads/internal/cli"
)

func main() { cli.Run(ask) }

func ask(ctx context.Context, options cli.Options) (string, error) {
	body, err := json.Marshal(map[string]any{
		"model":    options.Model,
		"messages": []map[string]string{{"role": "user", "content": options.Prompt}},
	})
	if err != nil {
		return "", err
	}
	url := options.URL + "/chat/completions"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+options.Key)
	request.Header.Set("Content-Type", "application/json")

	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil {
		return "", err
	}
	var completion struct {
		Choices []struct{ Message struct{ Content string } }
	}
	if json.Unmarshal(answer, &completion) != nil || len(completion.Choices) == 0 {
		return "", fmt.Errorf("%s: %s", response.Status, answer)
	}
	return completion.Choices[0].Message.Content, nil
}
