// The client that the conformance suite runs: `client.ts <server URL>`, with the scenario in the environment.
// It sets no protocol, so each scenario also tests the negotiation.
import { requestJwtAuthorizationGrant } from '@modelcontextprotocol/client';
import { createClientManager, type ServerOAuthConfig } from 'mcp-patchbay';

const scenario = process.env.MCP_CONFORMANCE_SCENARIO ?? '';
const given = JSON.parse(process.env.MCP_CONFORMANCE_CONTEXT ?? '{}');

/** What a user would put in the config, given what the scenario hands out. */
function oauthConfig(): ServerOAuthConfig {
  const client = { clientId: given.client_id, clientSecret: given.client_secret, issuer: given.issuer };
  if (scenario.startsWith('auth/client-credentials')) {
    const key = { privateKey: given.private_key_pem, algorithm: given.signing_algorithm };
    return { ...client, ...key, grant: 'client_credentials' };
  }
  if (given.valid_jwt) return { ...client, assertion: () => given.valid_jwt };
  if (!given.idp_id_token) return { ...client, dpop: scenario.startsWith('auth/dpop') };
  return {
    ...client,
    async assertion({ issuer, resource, scope, fetch }) {
      const provider = {
        tokenEndpoint: given.idp_token_endpoint,
        idToken: given.idp_id_token,
        clientId: given.idp_client_id,
      };
      const request = { ...provider, audience: issuer, resource, scope, fetchFn: fetch };
      return (await requestJwtAuthorizationGrant(request)).jwtAuthGrant;
    },
  };
}

const SAMPLES = { string: 'text', number: 2, integer: 2, boolean: true, object: {}, array: [] };

function sampleFor({ properties = {}, required = [] }) {
  return Object.fromEntries(required.map((name) => [name, SAMPLES[properties[name]?.type ?? 'string']]));
}

/** The suite gives null for a boolean, which the manager refuses. Its check is for a value that is null or absent. */
const withoutNulls = (args) => Object.fromEntries(Object.entries(args).filter(([, value]) => value !== null));

function callsFor(tools) {
  // That server only lists.
  if (scenario === 'json-schema-ref-no-deref') return [];
  if (given.toolCalls) return given.toolCalls.map((call) => ({ ...call, arguments: withoutNulls(call.arguments) }));
  const { json_schema_2020_12_tool: rich, json_schema_echo: echo } = tools;
  if (rich && echo) return [{ name: echo.name, arguments: { schema: rich.inputSchema } }];
  return Object.values(tools).map(({ name, inputSchema }) => ({ name, arguments: sampleFor(inputSchema) }));
}

const manager = createClientManager({
  confirmation: 'allow',
  onElicitation: (request) => ({
    action: 'accept',
    content: 'requestedSchema' in request ? sampleFor(request.requestedSchema) : undefined,
  }),
  onSampling: () => ({ role: 'assistant', model: 'none', content: { type: 'text', text: 'Sampled.' } }),
  roots: [{ uri: 'file:///workspace' }],
  oauth: {
    clientMetadataUrl: 'https://conformance-test.local/client-metadata.json',
    // The suite's authorization servers consent at once, so following redirects is all that a browser would do.
    openUrl: ({ url }) => fetch(url),
    // Some scenarios hand out credentials and do not say where they belong. Their issuers all run on this machine.
    confirmIssuer: ({ issuer }) => new URL(issuer).hostname === 'localhost',
  },
});

try {
  await manager.connectServer('suite', { url: process.argv.at(-1), oauth: oauthConfig() });
  const calls = callsFor(await manager.getAllTools());
  await Promise.all(calls.map((call) => manager.executeTool(call.name, call.arguments)));
  for (const uri of await manager.listAllResources()) await manager.readResource(uri);
  for (const name of await manager.listAllPrompts()) await manager.getPrompt(name);
} catch (error) {
  console.error(error);
  process.exitCode = 1;
} finally {
  await manager.close();
}
