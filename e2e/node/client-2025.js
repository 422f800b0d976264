// The TypeScript SDK's 2025-11-25 client and its experimental tasks. See scenarios.js.
import assert from 'node:assert/strict';
import { CallToolResultSchema, RELATED_TASK_META_KEY } from '@modelcontextprotocol/sdk/types.js';
import { run, text } from './scenarios.js';
import { connect, transports } from './sdk.js';

/** Follows a call to its end. The client makes it a task only if the server advertised that. */
async function follow(client, name, args = {}, onCreated = () => {}) {
  const seen = {};
  for await (const message of client.experimental.tasks.callToolStream({ name, arguments: args })) {
    Object.assign(seen, message);
    if (message.type === 'taskCreated') await onCreated(message.task.taskId);
  }
  assert.ok(seen.task, `${name} did not become a task: ${seen.error}`);
  return seen;
}

await run(transports, connect, {
  async completion({ client }) {
    const { task, result, error } = await follow(client, 'big', { bytes: 100_000 });
    assert.ifError(error);
    assert.equal(task.status, 'completed');
    assert.equal(text(result).length, 100_000);
    assert.equal(result._meta[RELATED_TASK_META_KEY].taskId, task.taskId);
  },

  async structured({ client }) {
    const { result, error } = await follow(client, 'structured', { valid: true });
    assert.ifError(error);
    assert.ok(result.structuredContent);
  },

  async question({ client, asked }) {
    const { task, result, error } = await follow(client, 'ask_age');
    assert.ifError(error);
    assert.equal(text(result), 'age 36');
    assert.deepEqual(
      asked.map((params) => params._meta[RELATED_TASK_META_KEY].taskId),
      [task.taskId],
    );
  },

  async cancellation({ client }) {
    const { tasks } = client.experimental;
    const { task } = await follow(client, 'slow_compute', { seconds: 600 }, async (id) => {
      assert.equal((await tasks.cancelTask(id)).status, 'cancelled');
    });
    assert.equal(task.status, 'cancelled');
    await assert.rejects(tasks.cancelTask(task.taskId), { code: -32602 });
  },

  async toolError({ client }) {
    const { task } = await follow(client, 'failing_job');
    assert.equal(task.status, 'failed');
    const result = await client.experimental.tasks.getTaskResult(task.taskId, CallToolResultSchema);
    assert.equal(result.isError, true);
    assert.deepEqual(result.structuredContent, { reason: 'failed on purpose' });
  },

  async protocolError({ client }) {
    const { task } = await follow(client, 'protocol_error_job');
    assert.equal(task.status, 'failed');
    await assert.rejects(client.experimental.tasks.getTaskResult(task.taskId, CallToolResultSchema), { code: -32603 });
  },

  async list({ client }) {
    const { task } = await follow(client, 'slow_compute', { seconds: 0 });
    const { tasks } = await client.experimental.tasks.listTasks();
    assert.equal(tasks.find(({ taskId }) => taskId === task.taskId)?.status, 'completed');
  },

  async plainCall({ client }) {
    assert.equal(text(await client.callTool({ name: 'big', arguments: { bytes: 10 } })).length, 10);
  },
});
