// Three agent libraries, each with its own loop and a scripted model that does what it reads.
// None has tasks or is known to the server, so their first advice is marked as an error.
//
//   node agents.js NAME,NAME... http URL
//
// It prints one JSON object: "ok" or the error, for each name. The fixture needs -fallback.
import assert from 'node:assert/strict';

const [names, , url] = process.argv.slice(2);

/** The model: given what it was last shown, it returns its next call, or else its answer. */
function think(shown) {
  if (shown === undefined) return { name: 'slow_compute', args: { seconds: 2 } };
  const text = strings(shown).join(' ').replaceAll('\\"', '"');
  const [, name, args] = text.match(/call (\w+) with (\{[^{}]*\})/) ?? [];
  return name ? { name, args: JSON.parse(args) } : { answer: text };
}

const strings = (value) => (typeof value === 'string' ? [value] : Object.values(value ?? {}).flatMap(strings));

const agents = {
  async aiSDK() {
    const [{ createMCPClient }, { generateText, stepCountIs }, { MockLanguageModelV3 }] =
      await Promise.all([import('@ai-sdk/mcp'), import('ai'), import('ai/test')]);
    const client = await createMCPClient({ transport: { type: 'http', url } });
    const model = new MockLanguageModelV3({
      async doGenerate({ prompt }) {
        const last = prompt.at(-1);
        const { name, args, answer } = think(last.role === 'tool' ? last.content[0].output : undefined);
        const part = name
          ? { type: 'tool-call', toolCallId: crypto.randomUUID(), toolName: name, input: JSON.stringify(args) }
          : { type: 'text', text: answer };
        return { content: [part], finishReason: { unified: name ? 'tool-calls' : 'stop' }, usage: { inputTokens: {}, outputTokens: {} }, warnings: [] };
      },
    });
    const { text } = await generateText({ model, tools: await client.tools(), prompt: 'go', stopWhen: stepCountIs(50) });
    await client.close();
    return text;
  },

  async langChain() {
    const [{ MultiServerMCPClient }, { createAgent, AIMessage }, { BaseChatModel }] =
      await Promise.all([import('@langchain/mcp-adapters'), import('langchain'), import('@langchain/core/language_models/chat_models')]);
    class Model extends BaseChatModel {
      _llmType() { return 'scripted'; }
      bindTools() { return this; }
      async _generate(messages) {
        const last = messages.at(-1);
        const { name, args, answer = '' } = think(last.type === 'tool' ? last.content : undefined);
        // This library puts the server's name before each tool's, which a model sees in its list.
        const message = new AIMessage({ content: answer, tool_calls: name ? [{ id: crypto.randomUUID(), name: `fixture_${name}`, args }] : [] });
        return { generations: [{ text: answer, message }] };
      }
    }
    const client = new MultiServerMCPClient({ fixture: { url } });
    const agent = createAgent({ model: new Model({}), tools: await client.getTools() });
    const { messages } = await agent.invoke({ messages: 'go' }, { recursionLimit: 100 });
    await client.close();
    return messages.at(-1).content;
  },

  async openAI() {
    const { Agent, MCPServerStreamableHttp, Runner, Usage, setTracingDisabled } = await import('@openai/agents');
    setTracingDisabled(true);
    const server = new MCPServerStreamableHttp({ url, name: 'fixture' });
    await server.connect();
    const model = {
      async getResponse({ input }) {
        const { name, args, answer } = think(input.at(-1).output);
        const item = name
          ? { type: 'function_call', callId: crypto.randomUUID(), name, arguments: JSON.stringify(args), status: 'completed' }
          : { type: 'message', role: 'assistant', status: 'completed', content: [{ type: 'output_text', text: answer }] };
        return { usage: new Usage(), output: [item] };
      },
    };
    const result = await new Runner({ tracingDisabled: true }).run(new Agent({ name: 'agent', model, mcpServers: [server] }), 'go', { maxTurns: 50 });
    await server.close();
    return result.finalOutput;
  },
};

const outcomes = {};
for (const name of names.split(',')) {
  try {
    assert.match(await agents[name](), /work done after 2 s/);
    outcomes[name] = 'ok';
  } catch (error) {
    outcomes[name] = error.stack;
  }
}
console.log(JSON.stringify(outcomes));
process.exit();
