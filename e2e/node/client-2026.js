// The TypeScript SDK's 2026-07-28 client and its tasks extension. See scenarios.js.
import assert from 'node:assert/strict';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { TasksClientExtension } from '@modelcontextprotocol/client/ext/tasks';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { run, text } from './scenarios.js';

async function connect(transport) {
  const tasks = new TasksClientExtension();
  const client = new Client(
    { name: 'client-2026', version: '1.0.0' },
    {
      capabilities: { elicitation: { form: {} } },
      extensions: [tasks],
      versionNegotiation: { mode: { pin: '2026-07-28' } },
    },
  );
  client.setRequestHandler('elicitation/create', () => ({ action: 'accept', content: { name: 'Ada' } }));
  await client.connect(transport);
  await client.listTools(); // from here on the client checks results against output schemas
  return { client, tasks };
}

async function start(tasks, name, args = {}) {
  const outcome = await tasks.callTool({ name, arguments: args });
  assert.equal(outcome.kind, 'task');
  return outcome.task.taskId;
}

await run({ http: StreamableHTTPClientTransport, stdio: StdioClientTransport }, connect, {
  async completion({ tasks }) {
    const task = await tasks.waitFor(await start(tasks, 'big', { bytes: 100_000 }));
    assert.equal(task.status, 'completed');
    assert.equal(text(task.result).length, 100_000);
  },

  async structured({ tasks }) {
    const task = await tasks.waitFor(await start(tasks, 'structured', { valid: true }));
    assert.ok(task.result.structuredContent);
    assert.ok(!task.result.isError);
  },

  async question({ tasks }) {
    const id = await start(tasks, 'ask_age');
    const asked = [];
    const task = await tasks.waitFor(id, {
      async onUpdate({ inputRequests = {} }) {
        for (const [key, request] of Object.entries(inputRequests)) {
          asked.push(request.params.requestedSchema.required);
          await tasks.update(id, { [key]: { action: 'accept', content: { age: 36 } } });
        }
      },
    });
    assert.deepEqual(asked, [['age']]);
    assert.equal(text(task.result), 'age 36');
  },

  async questionBeforeTask({ tasks }) {
    const task = await tasks.waitFor(await start(tasks, 'test_tool_with_task'));
    assert.match(text(task.result), /Ada/);
  },

  async cancellation({ tasks }) {
    const id = await start(tasks, 'slow_compute', { seconds: 600 });
    assert.equal((await tasks.get(id)).status, 'working');
    await tasks.cancel(id);
    assert.equal((await tasks.waitFor(id)).status, 'cancelled');
  },

  async toolError({ tasks }) {
    const task = await tasks.waitFor(await start(tasks, 'failing_job'));
    assert.equal(task.status, 'completed');
    assert.equal(task.result.isError, true);
    assert.deepEqual(task.result.structuredContent, { reason: 'failed on purpose' });
  },

  async protocolError({ tasks }) {
    const task = await tasks.waitFor(await start(tasks, 'protocol_error_job'));
    assert.equal(task.status, 'failed');
    assert.equal(task.error.code, -32603);
  },

  async plainCall({ tasks }) {
    const outcome = await tasks.callTool({ name: 'greet', arguments: { name: 'Ada' } });
    assert.equal(text(outcome.result), 'Hello, Ada!');
  },
});
