// What an application gives either TypeScript SDK so that it can register and sign in. It logs each URL
// for a browser to open, and takes the code on a loopback port.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

/** Asks whoever reads the log to open a browser. */
export const browse = (url) => console.error(JSON.stringify({ message: "browse", url }));

export class BrowserAuth {
  static async listening() {
    const auth = new BrowserAuth();
    await once(auth.server.listen(0, "127.0.0.1"), "listening");
    auth.redirectUrl = `http://127.0.0.1:${auth.server.address().port}/callback`;
    return auth;
  }

  server = createServer((request, response) => {
    const { pathname, searchParams } = new URL(request.url, this.redirectUrl);
    if (pathname === "/callback") {
      this.isSigningIn = false;
      this.callback.resolve(searchParams);
    }
    response.end("You can close this tab.");
  }).unref();

  get clientMetadata() {
    return {
      client_name: "Synthetic client",
      redirect_uris: [this.redirectUrl],
      grant_types: ["authorization_code", "refresh_token"],
      token_endpoint_auth_method: "none",
    };
  }

  saved = {};
  state = () => randomUUID();
  clientInformation = () => this.saved.client;
  saveClientInformation = (client) => void (this.saved.client = client);
  tokens = () => this.saved.tokens;
  saveTokens = (tokens) => void (this.saved.tokens = tokens);
  codeVerifier = () => this.saved.verifier;
  saveCodeVerifier = (verifier) => void (this.nextVerifier = verifier);
  discoveryState = () => this.saved.discovery;
  saveDiscoveryState = (state) => void (this.saved.discovery = state);

  invalidateCredentials(scope) {
    if (scope === "all") this.saved = {};
    else delete this.saved[scope];
  }

  redirectToAuthorization(url) {
    // A call and the standing stream may each ask at once, and the user is to see one page.
    if (this.isSigningIn) return;
    this.isSigningIn = true;
    this.saved.verifier = this.nextVerifier;
    this.callback = Promise.withResolvers();
    browse(url);
  }
}
