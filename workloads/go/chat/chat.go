// Package chat is a small client library for streamed Chat Completions, shaped like a vendor's SDK.
package chat

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Message is one turn of a conversation.
type Message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

// Client calls one API with one key.
type Client struct {
	BaseURL string
	Key     string
	// Transport is http.DefaultTransport when nil.
	Transport http.RoundTripper
}

// Complete streams the model's reply to its end, and returns the text.
func (c *Client) Complete(ctx context.Context, model string, messages ...Message) (string, error) {
	request, err := c.newRequest(ctx, map[string]any{
		"model":          model,
		"messages":       messages,
		"stream":         true,
		"stream_options": map[string]bool{"include_usage": true},
	})
	if err != nil {
		return "", err
	}
	response, err := (&http.Client{Transport: c.Transport}).Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		complaint, _ := io.ReadAll(response.Body)
		return "", fmt.Errorf("%s: %s", response.Status, complaint)
	}
	return readStream(response.Body)
}

func (c *Client) newRequest(ctx context.Context, body any) (*http.Request, error) {
	encoded, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, "POST", c.BaseURL+"/chat/completions", bytes.NewReader(encoded))
	if err == nil {
		request.Header = http.Header{
			"Accept":        {"text/event-stream"},
			"Authorization": {"Bearer " + c.Key},
			"Content-Type":  {"application/json"},
		}
	}
	return request, err
}

type chunk struct {
	Choices []struct {
		Delta        Message
		FinishReason string `json:"finish_reason"`
	}
}

func readStream(body io.Reader) (string, error) {
	var text strings.Builder
	finished := false
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		data, isData := strings.CutPrefix(lines.Text(), "data:")
		if !isData || strings.TrimSpace(data) == "[DONE]" {
			continue
		}
		var event chunk
		if err := json.Unmarshal([]byte(data), &event); err != nil {
			return "", err
		}
		for _, choice := range event.Choices {
			text.WriteString(choice.Delta.Content)
			finished = finished || choice.FinishReason != ""
		}
	}
	if lines.Err() == nil && !finished {
		return "", errors.New("the stream ended with no finish_reason")
	}
	return text.String(), lines.Err()
}
