import type { CompleteRequest } from '@modelcontextprotocol/sdk/types.js';
import { PatchbayError } from '../../contracts/errors.js';
import type { ClientManager } from '../../index.js';
import type { Fields } from '../../rpc/messages.js';
import { isRecord } from '../../support/json/json.js';
import type { ToolDirectory } from '../catalogue/tool-directory.js';
import { mapPromptUris, mapUri } from '../catalogue/uri-fields.js';
import type { Uris } from '../catalogue/uris.js';
import { invalidParams, objectParam, textParam } from '../session/parsing.js';
import type { RelayedCall } from './relayed-call.js';
import { formatCompletion, formatContents, formatPrompt } from './results.js';

interface ContentSource {
  readonly manager: ClientManager;
  readonly uris: Uris;
  readonly tools: Pick<ToolDirectory, 'serverOfView'>;
}

export async function getPrompt({ origin, options }: RelayedCall, { manager, uris }: ContentSource): Promise<Fields> {
  const name = textParam(origin.params, 'name');
  const args = objectParam(origin.params, 'arguments') as Record<string, string>;
  const result = await manager.getPrompt(name, args, options);
  const server = manager.getPromptClient(name)?.name;
  return formatPrompt(server === undefined ? result : mapPromptUris(result, uris.shownBy(server)));
}

export async function readResource({ origin, options }: RelayedCall, source: ContentSource): Promise<Fields> {
  const { manager, uris, tools } = source;
  const asked = textParam(origin.params, 'uri');
  const { uri, server: owner } = uris.locate(asked);
  const server = owner ?? (manager.getResourceClient(uri) ? undefined : await tools.serverOfView(uri));
  const result = await manager.readResource(uri, { ...options, server }).catch((error: unknown) => {
    const isMissing = error instanceof PatchbayError && error.code === 'NOT_FOUND';
    throw isMissing ? invalidParams(`Resource not found: ${asked}`, { uri: asked }) : error;
  });
  const reader = server ?? manager.getResourceClient(uri)?.name;
  const show = reader === undefined ? undefined : uris.shownInAnswer(reader, asked);
  const contents = show ? result.contents.map((item) => mapUri(item, show)) : result.contents;
  return { ...formatContents({ ...result, contents }, asked), ...origin.era.cacheFields(result.ttlMs) };
}

export async function complete({ origin, options }: RelayedCall, { manager, uris }: ContentSource): Promise<Fields> {
  const { _meta, ...params } = origin.params;
  const { ref, argument } = params;
  if (!isRecord(ref) || !isRecord(argument)) throw invalidParams('A completion needs a "ref" and an "argument".');
  const isTemplate = ref.type === 'ref/resource';
  const target = textParam(ref, isTemplate ? 'uri' : 'name');
  const { server, uri } = isTemplate ? uris.locate(target) : {};
  const request = (isTemplate ? { ...params, ref: { ...ref, uri } } : params) as CompleteRequest['params'];
  const completer = server === undefined ? manager : manager.getClient(server);
  return formatCompletion(await completer.complete(request, options));
}
