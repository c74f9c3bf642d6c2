// A stand-in for an agent: it speaks the swarm's child protocol and echoes each message.
// The session file gets a line for each turn, so a resumed stub goes on counting steps.
package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"strings"
)

type fields map[string]any

var output = json.NewEncoder(os.Stdout)

func emit(kind string, event fields) {
	event["type"] = kind
	check(output.Encode(event))
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func message(text string) fields {
	return fields{"content": []fields{{"type": "text", "text": text}}}
}

type stub struct {
	session *os.File
	steps   int
}

func open(path string) *stub {
	history, err := os.ReadFile(path)
	if !errors.Is(err, os.ErrNotExist) {
		check(err)
	}
	session, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	check(err)
	return &stub{session, bytes.Count(history, []byte("\n"))}
}

func (s *stub) turn(text string) {
	s.steps++
	_, err := fmt.Fprintf(s.session, "{\"step\":%d}\n", s.steps)
	check(err)
	emit("turn_start", fields{"step": s.steps})
	emit("user_message", message(text))
	emit("assistant_message", message("echo: "+text))
	emit("turn_end", fields{"step": s.steps})
}

// serve reads one connection to its end, and reports whether the stub is to go on.
func (s *stub) serve(connection net.Conn) bool {
	defer connection.Close()
	lines := bufio.NewReader(connection)
	for {
		line, err := lines.ReadString('\n')
		if err != nil {
			return true
		}
		word, text, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		switch {
		case word == "shutdown":
			return false
		case word == "cancel": // a turn is over before the next line is read
		case word == "user", word == "user-json" && json.Unmarshal([]byte(text), &text) == nil:
			s.turn(text)
		default:
			emit("error", fields{"message": "the inbox got a line that is not in the protocol"})
		}
	}
}

func main() {
	inbox := flag.String("swarm-agent", "", "the unix socket to listen on")
	session := flag.String("session", "", "the file that keeps the session")
	cwd := flag.String("cwd", "", "the working directory")
	model := flag.String("model", "", "reported in agent_ready")
	provider := flag.String("provider", "", "reported in agent_ready")
	flag.Parse()
	if *inbox == "" || *session == "" || *cwd == "" || flag.NArg() > 1 {
		log.Fatal("usage: swarm-stub --swarm-agent INBOX --session FILE --cwd DIR [--model M] [--provider P] [TASK]")
	}
	check(os.Chdir(*cwd))
	agent := open(*session)
	listener, err := net.Listen("unix", *inbox)
	check(err)
	defer listener.Close()

	task := flag.Arg(0)
	emit("agent_ready", fields{"model": *model, "provider": *provider, "busy": task != ""})
	if task != "" {
		agent.turn(task)
	}
	for {
		connection, err := listener.Accept()
		check(err)
		if !agent.serve(connection) {
			return
		}
	}
}
