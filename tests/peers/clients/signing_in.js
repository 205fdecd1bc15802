// Either TypeScript SDK, given only a server's URL and a client id, and left to find its own tokens.
//
//   connect(url, sdk, secret, dpop)  with a secret it uses client credentials, and otherwise signs in
//   call(tool, arguments)            signs in again if the SDK asks for that
//   history()                        {sign_ins, statuses, tokens}
import * as sdk2 from "@modelcontextprotocol/client";
import { UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { info, serve } from "./commands.js";

const SDKS = { 1: { Client, StreamableHTTPClientTransport, UnauthorizedError }, 2: sdk2 };
const CALLBACK = "http://127.0.0.1/callback";

/** Follows redirects as a browser would, and stops short of the callback. */
async function browse(start) {
  const cookies = new Map();
  let url = start;
  while (!url.href.startsWith(CALLBACK)) {
    const cookie = [...cookies.values()].join("; ");
    const response = await fetch(url, { redirect: "manual", headers: { cookie } });
    for (const line of response.headers.getSetCookie()) cookies.set(line.split("=")[0], line.split(";")[0]);
    if (!response.headers.has("location")) throw new Error(`${url}: ${await response.text()}`);
    url = new URL(response.headers.get("location"), url);
  }
  return url.searchParams;
}

class DesktopApp {
  redirectUrl = CALLBACK;
  clientMetadata = { redirect_uris: [CALLBACK], token_endpoint_auth_method: "none" };
  signIns = [];

  clientInformation = () => ({ client_id: "desktop" });
  tokens = () => this.saved;
  saveTokens = (tokens) => void (this.saved = tokens);
  codeVerifier = () => this.verifier;
  saveCodeVerifier = (verifier) => void (this.verifier = verifier);
  discoveryState = () => this.discovered;
  saveDiscoveryState = (state) => void (this.discovered = state);

  async redirectToAuthorization(url) {
    this.signIns.push(Object.fromEntries(url.searchParams));
    this.callback = await browse(url);
  }
}

class Connection {
  run(command) {
    return this[command.do](command);
  }

  statuses = [];

  async connect({ url, sdk, secret, dpop }) {
    this.sdk = SDKS[sdk];
    this.app = secret
      ? new sdk2.ClientCredentialsProvider({ clientId: "machine", clientSecret: secret })
      : new DesktopApp();
    if (dpop) {
      const session = await sdk2.DpopSession.create({ alg: dpop });
      this.app.dpop = () => session;
    }
    const watch = async (target, init) => {
      const response = await fetch(target, init);
      if (String(target) === url) this.statuses.push(response.status);
      return response;
    };
    await this.signingIn(() => {
      const options = { authProvider: this.app, fetch: watch };
      this.transport = new this.sdk.StreamableHTTPClientTransport(new URL(url), options);
      this.client = new this.sdk.Client(info);
      return this.client.connect(this.transport);
    });
  }

  async signingIn(work) {
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof this.sdk.UnauthorizedError)) throw error;
      const { callback } = this.app;
      await this.transport.finishAuth(this.sdk === sdk2 ? callback : callback.get("code"));
      return work();
    }
  }

  async call({ tool, arguments: given }) {
    return { result: await this.signingIn(() => this.client.callTool({ name: tool, arguments: given })) };
  }

  history() {
    return { sign_ins: this.app.signIns, statuses: this.statuses, tokens: this.app.tokens() };
  }

  close() {
    return this.client.close();
  }
}

await serve(Connection);
