// The client of @modelcontextprotocol/client 2.x, which here detects the protocol era itself.
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";
import { TasksClientExtension } from "@modelcontextprotocol/client/ext/tasks";

import { Commands, capabilities, fillForm, info, sample, serve } from "./commands.js";

class Connection extends Commands {
  async connect({ url, token, follows_tools }) {
    this.token = token;
    this.tasks = new TasksClientExtension();
    const versionNegotiation = { mode: "auto" };
    const listChanged = follows_tools && this.listChanged;
    this.client = new Client(info, { capabilities, versionNegotiation, listChanged, extensions: [this.tasks] });
    this.client.setRequestHandler("sampling/createMessage", sample);
    this.client.setRequestHandler("elicitation/create", this.elicit);
    this.client.setNotificationHandler("notifications/resources/updated", this.onUpdate);
    this.transport = new StreamableHTTPClientTransport(new URL(url), { fetch: this.fetch, authProvider: this.auth });
    await this.client.connect(this.transport);
    return this.client.getNegotiatedProtocolVersion();
  }

  isUnauthorized(error) {
    return error instanceof UnauthorizedError;
  }

  finishAuth(answer) {
    return this.transport.finishAuth(answer);
  }

  callTool(params, options) {
    return this.client.callTool(params, options);
  }

  async subscribe({ uri }) {
    if (this.client.getProtocolEra() === "legacy") await super.subscribe({ uri });
    else await this.client.listen({ resourceSubscriptions: [uri] });
  }

  async start_task({ tool, arguments: given }) {
    return (await this.tasks.callTool({ name: tool, arguments: given })).task.taskId;
  }

  async finish_task({ id }) {
    const onUpdate = async ({ inputRequests = {} }) => {
      for (const key of Object.keys(inputRequests)) await this.tasks.update(id, { [key]: fillForm() });
    };
    const task = await this.tasks.waitFor(id, { onUpdate });
    return { task, result: task.result };
  }

  async cancel_task({ id }) {
    await this.tasks.cancel(id);
    return this.tasks.get(id);
  }
}

await serve(Connection);
