// Some of the fixture's tools on the TypeScript SDK's tasks extension, as a peer
// for our client and for the benchmark.
//
//   node server.js stdio
//   node --expose-gc server.js http    prints its loopback address; /mcp and /stats
import { setTimeout as sleep } from 'node:timers/promises';
import { serve } from '@hono/node-server';
import { McpServer, createMcpHandler } from '@modelcontextprotocol/server';
import { InMemoryTaskStore, TasksExtension } from '@modelcontextprotocol/server/ext/tasks';
import { serveStdio } from '@modelcontextprotocol/server/stdio';
import { z } from 'zod';

const store = new InMemoryTaskStore();
const tasks = new TasksExtension(store, { defaultPollIntervalMs: 100 });

const text = (text) => ({ content: [{ type: 'text', text }] });

/** Makes a tool handler that runs work(args, handle) as a task. */
const asTask = (work) => async (args, ctx) => {
  const task = await tasks.create(ctx);
  const handle = store.handle(task.taskId);
  work(args, handle).then(handle.complete, ({ message }) => handle.fail({ code: -32603, message }));
  return task;
};

const ageForm = {
  method: 'elicitation/create',
  params: {
    message: 'How old are you?',
    requestedSchema: { type: 'object', properties: { age: { type: 'integer', minimum: 0 } }, required: ['age'] },
  },
};

// Built once: over HTTP the SDK makes a new server for every request.
const tools = Object.entries({
  greet: [z.object({ name: z.string() }), ({ name }) => text(`Hello, ${name}!`)],
  slow_compute: [
    z.object({ seconds: z.number().min(0), label: z.string().optional() }),
    asTask(async ({ seconds, label = 'work' }, { signal }) => {
      if (seconds > 0) await sleep(seconds * 1000, undefined, { signal });
      return text(`${label} done after ${seconds} s`);
    }),
  ],
  failing_job: [
    z.object({}),
    asTask(async () => ({ ...text('failed'), isError: true, structuredContent: { reason: 'failed on purpose' } })),
  ],
  protocol_error_job: [z.object({}), asTask(() => Promise.reject(new Error('broke on purpose')))],
  ask_age: [
    z.object({}),
    asTask(async (_, { requireInput }) => {
      const { age } = await requireInput({ age: ageForm });
      return text(`age ${age.content.age}`);
    }),
  ],
});

function newServer() {
  const server = new McpServer({ name: 'typescript', version: '1.0.0' }, { extensions: [tasks] });
  for (const [name, [inputSchema, handler]] of tools) server.registerTool(name, { inputSchema }, handler);
  return server;
}

function stats() {
  globalThis.gc();
  globalThis.gc();
  const { heapUsed, external } = process.memoryUsage();
  return Response.json({ heap: heapUsed + external, stack: 0, goroutines: 0 });
}

if (process.argv[2] === 'stdio') {
  serveStdio(newServer);
} else {
  const mcp = createMcpHandler(newServer);
  const fetch = (request) => (request.url.endsWith('/stats') ? stats() : mcp.fetch(request));
  serve({ fetch, hostname: '127.0.0.1', port: 0, serverOptions: { keepAliveTimeout: 0 } }, ({ port }) =>
    console.error(`listening on http://127.0.0.1:${port}`),
  );
}
