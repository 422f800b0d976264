// The Tasks extension's own library, in the era that ERA names. The fixture needs -join.
// See scenarios.js.
import assert from 'node:assert/strict';
import { Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { createTaskSessionFromClient, resultFromTaskOutcome } from '@modelcontextprotocol/ext-tasks/client';
import { run, text } from './scenarios.js';

const protocolVersion = process.env.ERA;
const modern = protocolVersion === '2026-07-28';
const clientInfo = { name: 'client-ext-tasks', version: '1.0.0' };
const clientCapabilities = { elicitation: { form: {} } };

/** In 2026-07-28 the library leaves it to its host to send requests past the SDK's client. */
function rawDispatchOver(transport) {
  const pending = new Map();
  const toClient = transport.onmessage;
  transport.onmessage = (message, extra) => (pending.get(message.id) ?? toClient)(message, extra);
  return async (request) => {
    const id = crypto.randomUUID();
    const { promise, resolve } = Promise.withResolvers();
    pending.set(id, resolve);
    await transport.send({ ...request, jsonrpc: '2.0', id });
    const { result, error } = await promise.finally(() => pending.delete(id));
    return error ? { kind: 'error', error } : { kind: 'result', result };
  };
}

async function connect(transport) {
  const client = new Client(clientInfo, {
    capabilities: clientCapabilities,
    ...(modern && { versionNegotiation: { mode: { pin: protocolVersion } } }),
  });
  await client.connect(transport);
  assert.equal(client.getNegotiatedProtocolVersion(), protocolVersion);
  const asked = [];
  const session = createTaskSessionFromClient(client, {
    endpointId: 'fixture',
    onError: (error) => client.onerror(error),
    onInputRequest: async (request) => {
      asked.push(request.params.message);
      return { action: 'accept', content: { age: 36 } };
    },
    ...(modern && { rawDispatch: rawDispatchOver(transport), v2RequestFraming: { protocolVersion, clientInfo, clientCapabilities } }),
  });
  // The library gives up a poll that a status notification overtakes, and the SDK then reports its reply.
  const watcher = { close: () => client.close() };
  client.onerror = (error) => /response for an unknown message ID/.test(error.message) || watcher.onerror(error);
  return { client: watcher, session, asked };
}

async function start(session, name, args = {}) {
  const execution = await session.callTool(name, args, { task: { preference: 'prefer' } });
  assert.equal(execution.kind, 'task');
  return execution;
}

const outcomeOf = async (execution) => (await execution.settle()).outcome;
const resultOf = async (execution) => resultFromTaskOutcome(await outcomeOf(execution));

/** A token gives tasks an owner in both eras, without which no call joins. */
function HTTP(url) {
  return new StreamableHTTPClientTransport(url, { requestInit: { headers: { Authorization: 'Bearer made-up' } } });
}

await run({ http: HTTP, stdio: StdioClientTransport }, connect, {
  async completion({ session }) {
    assert.equal(text(await resultOf(await start(session, 'big', { bytes: 100_000 }))).length, 100_000);
  },

  async structured({ session }) {
    assert.deepEqual((await resultOf(await start(session, 'structured', { valid: true }))).structuredContent, { value: 42 });
  },

  // In 2025-11-25 this library opens tasks/result only when the task has ended.
  async question({ session, asked }) {
    assert.equal(text(await resultOf(await start(session, 'ask_age'))), 'age 36');
    assert.deepEqual(asked, ['How old are you?']);
  },

  async cancellation({ session }) {
    const execution = await start(session, 'slow_compute', { seconds: 600 });
    await execution.cancel();
    assert.equal((await outcomeOf(execution)).status, 'cancelled');
    assert.equal((await session.task(execution.handle.taskId).snapshot()).status, 'cancelled');
  },

  async toolError({ session }) {
    const outcome = await outcomeOf(await start(session, 'failing_job'));
    assert.equal(outcome.task.status, modern ? 'completed' : 'failed');
  },

  async protocolError({ session }) {
    assert.equal((await outcomeOf(await start(session, 'protocol_error_job'))).status, 'failed');
  },

  // The second handle is that of a task which has ended.
  async repeatedCall({ session }) {
    const call = () => start(session, 'slow_compute', { seconds: 0.1 });
    const first = await call();
    assert.equal(text(await resultOf(first)), 'work done after 0.1 s');
    const second = await call();
    assert.notEqual(second.handle.taskId, first.handle.taskId);
    assert.equal(text(await resultOf(second)), 'work done after 0.1 s');
  },
});
