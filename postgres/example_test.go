package postgres_test

import (
	"context"
	"errors"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks"
	"github.com/mcptasks/mcptasks/postgres"
)

// One replica. Run any number of them, each with its own ADDR, behind a balancer.
func Example() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()
	store, err := postgres.Open(ctx, pool) // a *pgxpool.Pool
	if err != nil {
		log.Panic(err)
	}

	tasks := mcptasks.New(mcptasks.WithStore(store), mcptasks.WithOwnerHeaders("X-Api-Key"))
	s := server.NewMCPServer("reports", "1.0.0", mcptasks.WithTasks(tasks))
	s.AddTools(tasks.Tool(mcp.NewTool("export"), export, mcptasks.Resumable()))
	web := &http.Server{
		Addr:    os.Getenv("ADDR"),
		Handler: tasks.Handler(server.NewStreamableHTTPServer(s, server.WithStateLess(true))), // wrap this in middleware that checks X-Api-Key
	}
	go func() {
		defer stop()
		log.Print(web.ListenAndServe())
	}()

	<-ctx.Done()
	deadline, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	if err := errors.Join(tasks.Shutdown(deadline), web.Shutdown(deadline)); err != nil {
		log.Print(err)
	}
}

// A replica that serves no client, and runs up to 50 queued tasks at once.
func Example_worker() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Panic(err)
	}
	defer pool.Close()
	store, err := postgres.Open(ctx, pool) // a *pgxpool.Pool
	if err != nil {
		log.Panic(err)
	}

	tasks := mcptasks.New(mcptasks.WithStore(store), mcptasks.WithWorkers(50))
	s := server.NewMCPServer("reports", "1.0.0", mcptasks.WithTasks(tasks))
	s.AddTools(tasks.Tool(mcp.NewTool("export"), export, mcptasks.Resumable()))
	tasks.Start() // returns at once

	<-ctx.Done()
	deadline, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	if err := tasks.Shutdown(deadline); err != nil {
		log.Print(err)
	}
}

// export goes on from its last step on whichever replica takes it over.
func export(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	began, err := mcptasks.Step(ctx, "begin", func(context.Context) (time.Time, error) { return time.Now(), nil })
	if err != nil {
		return nil, err
	}
	select {
	case <-time.After(time.Until(began.Add(time.Minute))):
		return mcp.NewToolResultText("exported"), nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
