// oidc-provider with a login form, at which any name signs in as a synthetic person.
// Usage: node login.js SETTINGS, which is JSON: {host, client, tls: {cert, key}}
//
// With `client`, it is as strict as Entra: it knows that one application, registers no other, and
// refuses `resource`. Without, it is an MCP server's own: anybody may register, and must send `resource`.
// A person's role is their name up to the first hyphen. POST /remove/NAME removes a person.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";

import Provider, { errors } from "oidc-provider";

const LOGIN_FORM = `<!doctype html><title>Synthetic login</title><link rel="icon" href="data:,">
<form method="post"><label>Account <input name="account"></label><button>Log in</button></form>`;

const { host, client, tls } = JSON.parse(process.argv[2]);
const server = (tls ? https.createServer(tls) : http.createServer()).listen(0, host);
await once(server, "listening");
const issuer = `${tls ? "https" : "http"}://${host}:${server.address().port}`;
const removed = new Set();

function findAccount(_, accountId) {
  if (removed.has(accountId)) return undefined;
  return { accountId, claims: () => ({ sub: accountId, name: accountId, roles: [accountId.split("-")[0]] }) };
}

function getResourceServerInfo() {
  if (client) throw new errors.InvalidTarget();
  return { scope: "notes", accessTokenFormat: "jwt" };
}

const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });
const provider = new Provider(issuer, {
  clients: client ? [{ ...client, grant_types: ["authorization_code", "refresh_token"] }] : [],
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  scopes: ["openid", "offline_access", ...(client ? [] : ["notes"])],
  claims: { openid: ["sub"], profile: ["name", "roles"] },
  conformIdTokenClaims: false,
  pkce: { required: () => true },
  rotateRefreshToken: true,
  findAccount,
  features: {
    devInteractions: { enabled: false },
    registration: { enabled: !client },
    revocation: { enabled: true },
    resourceIndicators: { getResourceServerInfo },
  },
});

const log = (message, details) => console.log(JSON.stringify({ message, ...details }));
provider.on("grant.success", ({ oidc, body }) =>
  log("granted", { grant: oidc.params.grant_type, account: oidc.account.accountId, can_refresh: "refresh_token" in body }),
);
for (const event of ["grant.error", "authorization.error", "registration_create.error", "server_error"]) {
  provider.on(event, (_, error) => log(event, { error: error.message, why: error.error_description }));
}

async function interact(request, response) {
  const { prompt, params, session } = await provider.interactionDetails(request, response);
  const finish = (result) => provider.interactionFinished(request, response, result);
  if (prompt.name === "consent") {
    const grant = new provider.Grant({ accountId: session.accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    if (params.resource) grant.addResourceScope(params.resource, params.scope);
    return finish({ consent: { grantId: await grant.save() } });
  }
  if (request.method === "GET") return response.setHeader("Content-Type", "text/html").end(LOGIN_FORM);
  const accountId = new URLSearchParams(await text(request)).get("account");
  return finish(removed.has(accountId) ? { error: "access_denied" } : { login: { accountId } });
}

const handle = provider.callback();
server.on("request", (request, response) => {
  if (request.url.startsWith("/interaction/")) return interact(request, response);
  if (!request.url.startsWith("/remove/")) return handle(request, response);
  removed.add(request.url.slice("/remove/".length));
  response.end("{}");
});
log("listening", { issuer });
