// Connects the TypeScript SDK's 2025-11-25 client, for client-2025.js and client-fallback.js.
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { SSEClientTransport } from '@modelcontextprotocol/sdk/client/sse.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';

export const transports = {
  http: StreamableHTTPClientTransport,
  sse: SSEClientTransport,
  stdio: StdioClientTransport,
};

/** The client gives 36 as its age, declines any other form, and keeps the questions in `asked`. */
export async function connect(transport) {
  const client = new Client(
    { name: 'client-2025', version: '1.0.0' },
    { capabilities: { elicitation: { form: {} } } },
  );
  const asked = [];
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
    asked.push(params);
    return params.requestedSchema.properties.age ? { action: 'accept', content: { age: 36 } } : { action: 'decline' };
  });
  await client.connect(transport);
  // The list tells the client which tools can be tasks, and their output schemas.
  const { tools } = await client.listTools();
  return { client, tools, asked };
}
