// The client of @modelcontextprotocol/sdk 1.x.
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import * as types from "@modelcontextprotocol/sdk/types.js";

import { Commands, capabilities, info, sample, serve } from "./commands.js";

class Connection extends Commands {
  async connect({ url, token, roots, follows_tools }) {
    this.token = token;
    this.client = new Client(info, {
      capabilities: { ...capabilities, roots: roots && { listChanged: true } },
      listChanged: follows_tools && this.listChanged,
    });
    if (roots) this.client.setRequestHandler(types.ListRootsRequestSchema, () => ({ roots }));
    this.client.setRequestHandler(types.CreateMessageRequestSchema, sample);
    this.client.setRequestHandler(types.ElicitRequestSchema, this.elicit);
    this.client.setNotificationHandler(types.ResourceUpdatedNotificationSchema, this.onUpdate);
    this.transport = new StreamableHTTPClientTransport(new URL(url), { fetch: this.fetch, authProvider: this.auth });
    await this.client.connect(this.transport);
    return this.transport.protocolVersion;
  }

  change_roots() {
    return this.client.sendRootsListChanged();
  }

  isUnauthorized(error) {
    return error instanceof UnauthorizedError;
  }

  finishAuth(answer) {
    return this.transport.finishAuth(answer.get("code"));
  }

  callTool(params, options) {
    return this.client.callTool(params, undefined, options);
  }

  async start_task({ tool, arguments: given }) {
    const request = { method: "tools/call", params: { name: tool, arguments: given } };
    const created = await this.client.request(request, types.CreateTaskResultSchema, { task: { ttl: 60_000 } });
    return created.task.taskId;
  }

  async finish_task({ id }) {
    const result = await this.client.experimental.tasks.getTaskResult(id, types.CallToolResultSchema);
    return { task: await this.client.experimental.tasks.getTask(id), result };
  }

  cancel_task({ id }) {
    return this.client.experimental.tasks.cancelTask(id);
  }

  async list_tasks() {
    return (await this.client.experimental.tasks.listTasks()).tasks;
  }
}

await serve(Connection);
