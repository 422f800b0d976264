// The AI SDK's client, which has no tasks, in the era that ERA names, and a model that
// does what the results say. See scenarios.js.
import assert from 'node:assert/strict';
import { createMCPClient } from '@ai-sdk/mcp';
import { Experimental_StdioMCPTransport } from '@ai-sdk/mcp/mcp-stdio';
import { advised, run, text } from './scenarios.js';

/** This client makes its HTTP transport from a description. The token is for a fixture with -auth. */
function HTTP(url) {
  return { type: 'http', url: url.href, headers: { Authorization: 'Bearer made-up' } };
}

async function connect(transport) {
  const connection = { client: { onerror: assert.ifError } };
  const client = await createMCPClient({
    transport,
    protocolVersionDiscovery: process.env.ERA === '2026-07-28',
    onUncaughtError: (error) => connection.client.onerror(error),
  });
  assert.equal(client.initializeResult.protocolVersion, process.env.ERA);
  const tools = await client.tools();
  connection.client.close = () => client.close();
  connection.call = (name, args) => tools[name].execute(args, {});
  return connection;
}

async function start(call, name, args) {
  const result = await call(name, args);
  assert.ok(advised(result), `${name} gave no advice: ${text(result)}`);
  return result;
}

async function finish(call, result) {
  while (advised(result)) result = await call('wait_for_task', advised(result));
  return result;
}

await run({ http: HTTP, stdio: Experimental_StdioMCPTransport }, connect, {
  // Long enough for the reply to become a stream, with a comment before the result.
  async silentCall({ call }) {
    assert.equal(text(await call('slow_compute', { seconds: 4.5 })), 'work done after 4.5 s');
  },

  async completion({ call }) {
    assert.equal(text(await finish(call, await start(call, 'steps', { n: 2, seconds: 1 }))), '2 steps');
  },

  async structured({ call }) {
    const result = await finish(call, await start(call, 'structured', { valid: true, seconds: 2 }));
    assert.deepEqual(result.structuredContent, { value: 42 });
  },

  async cancellation({ call }) {
    const pending = await start(call, 'slow_compute', { seconds: 600 });
    await call('cancel_task', advised(pending));
    assert.match(text(await finish(call, pending)), /was cancelled/);
  },

  async lostID({ call }) {
    const { taskId } = advised(await start(call, 'count', { steps: 1, seconds: 2 }));
    const listed = await call('wait_for_task', {});
    assert.ok(!listed.isError, text(listed));
    assert.ok(text(listed).includes(`${taskId}: count`), text(listed));
  },
});
