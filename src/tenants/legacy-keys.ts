// Release 0.1.0 did not store keys with records, so a purge must compute them. These formulas must never change.
import type { TransportConfig } from '../contracts/config.js';
import { hashOf, isRecord, jsonOrNothing } from '../support/json/json.js';

export interface NamedServer {
  readonly name: string;
  readonly settings: { readonly config: TransportConfig; readonly script: string | undefined };
}

const fieldsOf = (value: unknown): Record<string, unknown> => (isRecord(value) ? value : {});
const distinctTexts = (values: unknown[]): string[] => [
  ...new Set(values.filter((value) => typeof value === 'string')),
];

/** The keys under which that release could have stored these texts, for a tenant with these servers. */
export function possibleKeys(texts: readonly string[], servers: readonly NamedServer[]): string[] {
  const values = texts.map((text) => fieldsOf(fieldsOf(jsonOrNothing(text)).value));
  const tools = distinctTexts(values.map(({ definition }) => fieldsOf(definition).name));
  const approvals = servers.flatMap((server) =>
    tools.map((tool) => `approval/${hashOf({ server: server.name, address: addressOf(server), tool })}`),
  );
  return [...new Set([...approvals, ...loginKeys(values, servers)])];
}

function addressOf({ settings: { config, script } }: NamedServer): object {
  const { type, command, args, url } = config;
  if (script === undefined) return { type, command, args, url };
  return { script, args: Array.isArray(args) ? args.slice(args.indexOf(script) + 1) : [] };
}

function loginKeys(values: readonly Record<string, unknown>[], servers: readonly NamedServer[]): string[] {
  const configs = servers.map(({ settings }) => settings.config);
  const urls = distinctTexts(configs.map(({ url }) => URL.parse(String(url))?.href));
  const clientIds = distinctTexts(['', ...configs.map(({ oauth }) => fieldsOf(oauth).clientId)]);
  const redirectUris = distinctTexts(['', ...values.flatMap((value) => value.redirect_uris)]);
  const ofEachClient = (kind: string, ...parts: unknown[]): string[] =>
    clientIds.flatMap((id) => [true, false].map((needsPerson) => `${kind}/${hashOf([...parts, id, needsPerson])}`));

  const authorities = values.map((value) => fieldsOf(value.authority ?? value)).filter(({ issuer }) => issuer);
  const distinct = new Map(authorities.map((found) => [hashOf([found.issuer, found.resource]), found]));
  const logins = [...distinct.values()].flatMap(({ issuer, resource: named }) =>
    (named === undefined ? urls : [named]).flatMap((resource) => [
      ...ofEachClient('oauth-server', resource),
      ...ofEachClient('oauth-tokens', issuer, resource),
      ...redirectUris.map((uri) => `oauth-client/${hashOf([issuer, resource, uri])}`),
    ]),
  );
  return [...logins, ...urls.flatMap((url) => ofEachClient('oauth-server', url))];
}
