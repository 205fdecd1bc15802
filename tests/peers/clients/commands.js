// The command loop, and what both TypeScript SDKs spell alike. harness/clients.py lists the commands.
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

import { BrowserAuth, browse } from "./browser_auth.js";

export const info = { name: "peer", version: "1.0.0" };
export const capabilities = { sampling: {}, elicitation: { form: {}, url: {} } };

export const sample = ({ params }) => ({
  role: "assistant",
  model: "synthetic",
  content: { type: "text", text: `sampled: ${params.messages[0].content.text}` },
});

export const fillForm = () => ({ action: "accept", content: { name: "synthetic" } });

const LISTS = {
  tools: "listTools",
  prompts: "listPrompts",
  resources: "listResources",
  resourceTemplates: "listResourceTemplates",
};

export class Commands {
  update = Promise.withResolvers();

  /** Runs a command. If the SDK sends the user to sign in, the command is repeated once they have. */
  async run(command) {
    if (command.signs_in) this.auth = await BrowserAuth.listening();
    try {
      return await this[command.do](command);
    } catch (error) {
      if (!this.auth || !this.isUnauthorized(error)) throw error;
      const answer = await this.auth.callback.promise;
      if (answer.has("error")) throw new Error(answer.get("error"), { cause: error });
      await this.finishAuth(answer);
      return this[command.do](command);
    }
  }

  answer = fillForm();
  elicitations = [];

  elicit = ({ params }) => {
    this.elicitations.push(params);
    if (params.mode === "url") browse(params.url);
    return params.mode === "url" ? { action: this.answer.action } : this.answer;
  };

  answer_with({ result }) {
    this.answer = result;
  }

  elicited() {
    return this.elicitations;
  }

  onUpdate = ({ params }) => this.update.resolve(params.uri);

  /** With this option, an SDK listens if the server advertises `listChanged`. */
  listChanged = {
    tools: {
      autoRefresh: false,
      onChanged: async () => {
        this.tools = await this.list({ kind: "tools" }).catch(() => undefined);
      },
    },
  };

  fetch = async (url, init) => {
    const headers = new Headers(init?.headers);
    if (this.token) headers.set("Authorization", `Bearer ${this.token}`);
    const response = await fetch(url, { ...init, headers });
    const opensStream = init?.method === "GET" || headers.get("Mcp-Method") === "subscriptions/listen";
    if (opensStream && response.ok) this.isListening = true;
    return response;
  };

  is_listening() {
    return this.isListening;
  }

  followed_tools() {
    return this.tools?.map((tool) => tool.name);
  }

  use_token({ token }) {
    this.token = token;
  }

  async close() {
    // A client whose user has lost access cannot end its session.
    await this.transport.terminateSession().catch((error) => {
      if (!this.auth) throw error;
    });
    await this.client.close();
  }

  async call({ tool, arguments: given }) {
    const progress = [];
    const onprogress = (step) => progress.push(step.progress);
    return { result: await this.callTool({ name: tool, arguments: given }, { onprogress }), progress };
  }

  async cancel({ tool, arguments: given }) {
    const abort = new AbortController();
    const options = { signal: abort.signal, onprogress: () => abort.abort() };
    try {
      return await this.callTool({ name: tool, arguments: given }, options);
    } catch (error) {
      if (!abort.signal.aborted) throw error;
      return "cancelled";
    }
  }

  async list({ kind }) {
    const entries = [];
    let cursor;
    do {
      const page = await this.client[LISTS[kind]](cursor === undefined ? undefined : { cursor });
      entries.push(...page[kind]);
      cursor = page.nextCursor;
    } while (cursor !== undefined);
    return entries;
  }

  async read({ uri }) {
    return (await this.client.readResource({ uri })).contents;
  }

  prompt({ name, arguments: given }) {
    return this.client.getPrompt({ name, arguments: given });
  }

  async complete({ prompt, argument, value }) {
    const ref = { type: "ref/prompt", name: prompt };
    return (await this.client.complete({ ref, argument: { name: argument, value } })).completion;
  }

  async subscribe({ uri }) {
    await this.client.subscribeResource({ uri });
  }

  next_update() {
    return Promise.race([this.update.promise, setTimeout(250)]);
  }
}

export async function serve(Connection) {
  let connection;
  for await (const line of createInterface({ input: process.stdin })) {
    const command = JSON.parse(line);
    if (command.do === "connect") connection = new Connection();
    try {
      console.log(JSON.stringify({ value: await connection.run(command) }));
    } catch (error) {
      console.log(JSON.stringify({ error: { ...error, message: String(error) } }));
    }
  }
}
