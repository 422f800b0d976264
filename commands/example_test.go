//go:build unix

package commands_test

import (
	"context"
	"fmt"
	"log"
	"os/exec"

	"github.com/mcptasks/mcptasks/commands"
)

func ExampleRun() {
	ctx := context.Background() // in a tool, the handler's
	status, err := commands.Run(ctx, "check", exec.Command("sh", "-c", "echo 2 tests failed; exit 1"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(status)
	fmt.Print(status.Tail)
	// Output:
	// exit status 1
	// 2 tests failed
}
