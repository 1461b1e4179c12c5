// The official TypeScript client of either era, which knows only a URL and signs in with OAuth.
// Usage: signin.js legacy|modern URL REDIRECT_URL TOOL
// It prints the address to open, reads the address that the browser came back to,
// and prints the tool's result: once after signing in, and once after a refresh.
import { once } from 'node:events';
import { createInterface } from 'node:readline';

const [era, url, redirectUrl, tool] = process.argv.slice(2);
const info = { name: `typescript-${era}`, version: '1' };

/** @typedef {{ access_token: string, token_type: string }} Tokens */
/** @type {{ client?: { client_id: string }, tokens?: Tokens, verifier: string }} */
const saved = { verifier: '' };
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: info.name, redirect_uris: [redirectUrl] },
  clientInformation: () => saved.client,
  saveClientInformation: (/** @type {{ client_id: string }} */ client) => void (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (/** @type {Tokens} */ tokens) => void (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (/** @type {string} */ verifier) => void (saved.verifier = verifier),
  redirectToAuthorization: (/** @type {URL} */ address) => console.log(address.href),
};

/** @returns {Promise<URLSearchParams>} What the browser brought back. */
async function answer() {
  const input = createInterface({ input: process.stdin });
  const [line] = await once(input, 'line');
  input.close();
  return new URL(line).searchParams;
}

async function signInLegacy() {
  const { Client } = await import('@modelcontextprotocol/sdk/client/index.js');
  const { UnauthorizedError } = await import('@modelcontextprotocol/sdk/client/auth.js');
  const { StreamableHTTPClientTransport } = await import('@modelcontextprotocol/sdk/client/streamableHttp.js');
  const refused = new StreamableHTTPClientTransport(new URL(url), { authProvider });
  await new Client(info).connect(refused).catch((error) => {
    if (!(error instanceof UnauthorizedError)) throw error;
  });
  await refused.finishAuth((await answer()).get('code') ?? '');
  const client = new Client(info);
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { authProvider }));
  return client;
}

async function signInModern() {
  const { Client, StreamableHTTPClientTransport, UnauthorizedError } = await import('@modelcontextprotocol/client');
  const refused = new StreamableHTTPClientTransport(new URL(url), { authProvider });
  await new Client(info).connect(refused).catch((error) => {
    if (!(error instanceof UnauthorizedError)) throw error;
  });
  await refused.finishAuth(await answer());
  const client = new Client(info, { versionNegotiation: { mode: 'auto' } });
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { authProvider }));
  return client;
}

const client = await (era === 'legacy' ? signInLegacy() : signInModern());
console.log(JSON.stringify(await client.callTool({ name: tool })));
// An access token that no longer works makes the client use its refresh token.
if (saved.tokens) saved.tokens.access_token = 'pba_expired';
console.log(JSON.stringify(await client.callTool({ name: tool })));
await client.close();
