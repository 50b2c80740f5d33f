import type { CompleteRequest, CompleteResult, ServerCapabilities } from '@modelcontextprotocol/sdk/types.js';
import { PatchbayError } from '../../contracts/errors.js';
import type { RegisteredTool } from '../../contracts/events.js';
import type { TaskHandle } from '../../contracts/tasks.js';
import type { Fields } from '../../rpc/messages.js';
import { inTurn } from '../../support/async/turns.js';
import { isRecord } from '../../support/json/json.js';
import { shownTool } from '../catalogue/definitions.js';
import { isAgentTool, type Toolbox } from '../catalogue/toolbox.js';
import { mapPromptUris, mapUri } from '../catalogue/uri-fields.js';
import { invalidParams, objectParam, textParam } from '../session/parsing.js';
import { repaired } from './arguments.js';
import { promptFor, toolResultFor } from './content-versions.js';
import type { GatewayState } from './gateway-state.js';
import type { RelayedCall } from './relayed-call.js';
import type { FormatResult } from './relayed-task.js';
import { formatCompletion, formatContents, formatPrompt, formatToolResult } from './results.js';

export interface TaskMode {
  appliesTo(tool: RegisteredTool): boolean;
  /** Returns the result of the `tools/call`. */
  onStarted(handle: TaskHandle, format: FormatResult): Fields | Promise<Fields>;
}

/** Serves `tools/call`. If the server makes a task and `taskMode` does not apply, the manager waits for its result. */
export async function callTool(
  call: RelayedCall,
  { provider }: GatewayState,
  toolbox: Toolbox,
  taskMode?: TaskMode,
): Promise<Fields> {
  const { params, era, settings, signal } = call.origin;
  const name = textParam(params, 'name');
  const given = objectParam(params, 'arguments');
  const found = toolbox.resolve(name, settings.capabilities, signal);
  const tool = found instanceof Promise ? await found : found;
  const repairing = repaired(given, tool.inputSchema, call.origin);
  const args = repairing instanceof Promise ? await repairing : repairing;
  const version = call.handshakeVersion;
  // The gateway's own tools cannot run as tasks, and one such as code mode's may keep the signal.
  if (isAgentTool(tool)) return toolResultFor(version, formatToolResult(await tool.execute(args, call.options), era));
  call.tool = tool;
  const { outputSchema } = shownTool(tool);
  const format: FormatResult = (result) => toolResultFor(version, formatToolResult(result, era, outputSchema));
  if (taskMode?.appliesTo(tool)) {
    call.hold.set('tasks', 1);
    return taskMode.onStarted(await provider.startTask(tool, args, call.options), format);
  }
  const result = await provider.executeTool(tool, args, call.options);
  call.origin.releaseSignal();
  return format(result);
}

export async function getPrompt(call: RelayedCall, { provider, uris }: GatewayState): Promise<Fields> {
  const { origin, options } = call;
  const name = textParam(origin.params, 'name');
  const args = objectParam(origin.params, 'arguments') as Record<string, string>;
  const { server } = await provider.resolvePrompt(name, { signal: options.signal });
  call.server = server;
  const prompt = mapPromptUris(await provider.getPrompt(name, args, options), uris.shownBy(server));
  return promptFor(call.handshakeVersion, formatPrompt(prompt));
}

const resourceNotFound = (uri: string): Error => invalidParams(`Resource not found: ${uri}`, { uri });

export async function readResource(call: RelayedCall, state: GatewayState): Promise<Fields> {
  const { origin, options } = call;
  const { provider, uris, tools, extensions } = state;
  const asked = textParam(origin.params, 'uri');
  await extensions.skills.findOwnerOf(asked, call);
  // Matching a URI against many templates takes time.
  const serverOf = (uri: string): string | undefined | Promise<string | undefined> =>
    inTurn(origin, () => provider.serverOfResource(uri));
  const { uri, server: owner } = await inTurn(origin, () => uris.locate(asked));
  const server = owner ?? ((await serverOf(uri)) ? undefined : await tools.serverOfView(uri));
  call.server = server ?? (await serverOf(uri));
  const result = await provider.readResource(uri, { ...options, server }).catch((error: unknown) => {
    const isMissing = error instanceof PatchbayError && error.code === 'NOT_FOUND';
    throw isMissing ? resourceNotFound(asked) : error;
  });
  const reader = server ?? (await serverOf(uri));
  const show = reader === undefined ? undefined : uris.shownInAnswer(reader, asked);
  const contents = show ? result.contents.map((item) => mapUri(item, show)) : result.contents;
  return { ...formatContents({ ...result, contents }, asked), ...origin.era.cacheFields(result.ttlMs) };
}

export async function complete(call: RelayedCall, { provider, uris }: GatewayState): Promise<Fields> {
  const { origin, options } = call;
  const { _meta, ...params } = origin.params;
  const { ref, argument } = params;
  if (!isRecord(ref) || !isRecord(argument)) throw invalidParams('A completion needs a "ref" and an "argument".');
  const isTemplate = ref.type === 'ref/resource';
  const target = textParam(ref, isTemplate ? 'uri' : 'name');
  const { server, uri } = isTemplate ? await inTurn(origin, () => uris.locate(target)) : {};
  const request = (isTemplate ? { ...params, ref: { ...ref, uri } } : params) as CompleteRequest['params'];
  if (server === undefined) return formatCompletion(await provider.complete(request, options));
  // The provider's error would name the server, which this client may never have been shown.
  if (provider.servers({ server }).length === 0) throw resourceNotFound(target);
  call.server = server;
  // `complete` would choose the server by the template, which another server may list too.
  const capabilities = (): ServerCapabilities | undefined => provider.servers({ server })[0]?.capabilities;
  if (!capabilities()) await provider.whenListed({ server, signal: options.signal });
  if (!capabilities()?.completions) return { completion: { values: [] } };
  return formatCompletion((await provider.request(server, 'completion/complete', request, options)) as CompleteResult);
}
