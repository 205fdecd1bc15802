// The tool `page` of typed_python.py, for which the TypeScript SDK derives the `outputSchema` with
// zod, its peer dependency. All data is synthetic.
import { createServer } from "node:http";

import { McpServer } from "@modelcontextprotocol/sdk/server/mcp.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { z } from "zod";

const customer = z.object({
  id: z.number().int(),
  tier: z.enum(["gold", "basic"]),
  ssn: z.string().regex(/^\d{3}-\d{2}-\d{4}$/),
  email: z.email(),
});

const page = {
  rows: [
    { id: 101, tier: "gold", ssn: "000-00-0001", email: "one@example.com" },
    { id: 102, tier: "basic", ssn: "000-00-0002", email: "two@example.com" },
  ],
};

const listener = createServer(async (request, response) => {
  const server = new McpServer({ name: "typed", version: "1.0.0" });
  server.registerTool("page", { outputSchema: { rows: z.array(customer).min(2) } }, () => ({
    content: [{ type: "text", text: JSON.stringify(page) }],
    structuredContent: page,
  }));
  const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
  response.on("close", () => server.close());
  await server.connect(transport);
  await transport.handleRequest(request, response);
});

listener.listen(0, "127.0.0.1", () => {
  console.log(JSON.stringify({ message: "listening", listen: `127.0.0.1:${listener.address().port}` }));
});
