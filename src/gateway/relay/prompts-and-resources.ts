import type { CompleteRequest, CompleteResult, ServerCapabilities } from '@modelcontextprotocol/sdk/types.js';
import { PatchbayError } from '../../contracts/errors.js';
import type { McpProvider } from '../../contracts/mcp-provider.js';
import type { Fields } from '../../rpc/messages.js';
import { isRecord } from '../../support/json/json.js';
import type { ToolDirectory } from '../catalogue/tool-directory.js';
import { mapPromptUris, mapUri } from '../catalogue/uri-fields.js';
import type { Uris } from '../catalogue/uris.js';
import { invalidParams, objectParam, textParam } from '../session/parsing.js';
import type { RelayedCall } from './relayed-call.js';
import { formatCompletion, formatContents, formatPrompt } from './results.js';

interface ContentSource {
  readonly provider: McpProvider;
  readonly uris: Uris;
  readonly tools: Pick<ToolDirectory, 'serverOfView'>;
}

export async function getPrompt({ origin, options }: RelayedCall, { provider, uris }: ContentSource): Promise<Fields> {
  const name = textParam(origin.params, 'name');
  const args = objectParam(origin.params, 'arguments') as Record<string, string>;
  const { server } = await provider.resolvePrompt(name, { signal: options.signal });
  return formatPrompt(mapPromptUris(await provider.getPrompt(name, args, options), uris.shownBy(server)));
}

export async function readResource({ origin, options }: RelayedCall, source: ContentSource): Promise<Fields> {
  const { provider, uris, tools } = source;
  const asked = textParam(origin.params, 'uri');
  const { uri, server: owner } = uris.locate(asked);
  const server = owner ?? (provider.serverOfResource(uri) ? undefined : await tools.serverOfView(uri));
  const result = await provider.readResource(uri, { ...options, server }).catch((error: unknown) => {
    const isMissing = error instanceof PatchbayError && error.code === 'NOT_FOUND';
    throw isMissing ? invalidParams(`Resource not found: ${asked}`, { uri: asked }) : error;
  });
  const reader = server ?? provider.serverOfResource(uri);
  const show = reader === undefined ? undefined : uris.shownInAnswer(reader, asked);
  const contents = show ? result.contents.map((item) => mapUri(item, show)) : result.contents;
  return { ...formatContents({ ...result, contents }, asked), ...origin.era.cacheFields(result.ttlMs) };
}

export async function complete({ origin, options }: RelayedCall, { provider, uris }: ContentSource): Promise<Fields> {
  const { _meta, ...params } = origin.params;
  const { ref, argument } = params;
  if (!isRecord(ref) || !isRecord(argument)) throw invalidParams('A completion needs a "ref" and an "argument".');
  const isTemplate = ref.type === 'ref/resource';
  const target = textParam(ref, isTemplate ? 'uri' : 'name');
  const { server, uri } = isTemplate ? uris.locate(target) : {};
  const request = (isTemplate ? { ...params, ref: { ...ref, uri } } : params) as CompleteRequest['params'];
  if (server === undefined) return formatCompletion(await provider.complete(request, options));
  // `complete` would choose the server by the template, which another server may list too.
  const capabilities = (): ServerCapabilities | undefined => provider.servers({ server })[0]?.capabilities;
  if (!capabilities()) await provider.whenListed({ server, signal: options.signal });
  if (!capabilities()?.completions) return { completion: { values: [] } };
  return formatCompletion((await provider.request(server, 'completion/complete', request, options)) as CompleteResult);
}
