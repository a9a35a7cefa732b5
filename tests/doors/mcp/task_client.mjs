// Runs two tasks with the official TypeScript client. Arguments: its node_modules, then a URL or a command.
const [modules, command, ...args] = process.argv.slice(2);
const sdk = (path) => import(`${modules}/@modelcontextprotocol/sdk/dist/esm/${path}.js`);
const { Client } = await sdk("client/index");
const { CallToolResultSchema, ElicitRequestSchema } = await sdk("types");

const client = new Client({ name: "test", version: "1" }, { capabilities: { elicitation: {}, tasks: {} } });
client.setRequestHandler(ElicitRequestSchema, () => ({ action: "accept", content: { interpretation: "green" } }));
await client.connect(
  command.startsWith("http:")
    ? new (await sdk("client/streamableHttp")).StreamableHTTPClientTransport(new URL(command))
    : new (await sdk("client/stdio")).StdioClientTransport({ command, args, env: process.env }),
);

async function outcome(name, given) {
  const stream = client.experimental.tasks.callToolStream({ name, arguments: given }, CallToolResultSchema, { task: {} });
  for await (const news of stream) {
    if (news.type === "result") return news.result.content[0].text;
    if (news.type === "error") return news.error.message;
  }
}

const report = await outcome("simulate-research-query", { topic: "tea", ambiguous: true });
console.log(JSON.stringify({ report, stopped: await outcome("launch", {}) }));
await client.close();
