import { injectable } from 'inversify';
import {
  type HeaderSource,
  type PluginTransport,
  type RemoteConfig,
  rules,
  type RuleTable,
  type TransportConfigs,
  type TransportContext,
} from '../../../src/plugin/index.js';
import { SERVER_OAUTH } from '../../auth/settings.js';
import { BuiltInTransportPlugin } from '../built-in.js';
import type { RemoteTransport } from './remote-transport.js';

type WebSocketConfig = TransportConfigs['websocket'];

const OFF = rules.custom('false', (value) => value === false);

const rulesFor = (...schemes: string[]): RuleTable => ({
  url: rules.required(
    rules.custom(
      `a URL that starts with ${schemes.map((scheme) => `${scheme}://`).join(' or ')}`,
      (value) => typeof value === 'string' && schemes.includes(URL.parse(value)?.protocol.slice(0, -1) ?? ''),
    ),
  ),
  baseUrl: rules.text,
  headers: rules.either(rules.textMap, rules.function),
  oauth: rules.either(SERVER_OAUTH, OFF),
});

/** A `headers` function may return different credentials for each caller, who then needs a separate session. */
async function forCallers(
  { headers }: WebSocketConfig,
  createTransport: (headers?: HeaderSource) => RemoteTransport,
): Promise<PluginTransport> {
  if (typeof headers !== 'function') return createTransport();
  const { CallerSessions } = await import('./caller-sessions.js');
  return new CallerSessions(headers, createTransport);
}

/** Streamable HTTP, in any protocol version. */
@injectable()
export class HttpTransportPlugin extends BuiltInTransportPlugin<RemoteConfig> {
  readonly type: string = 'http';
  protected readonly configRules = rulesFor('http', 'https');

  protected async createTransport(config: RemoteConfig, context: TransportContext): Promise<PluginTransport> {
    const { HttpTransport } = await import('./http.js');
    return forCallers(config, (headers) => new HttpTransport({ ...config, type: 'http' }, context, headers));
  }
}

/** The HTTP+SSE transport of 2024-11-05. */
@injectable()
export class SseTransportPlugin extends BuiltInTransportPlugin<RemoteConfig> {
  readonly type: string = 'sse';
  protected readonly configRules = rulesFor('http', 'https');

  protected async createTransport(config: RemoteConfig, context: TransportContext): Promise<PluginTransport> {
    const { SseTransport } = await import('./sse.js');
    return forCallers(config, (headers) => new SseTransport({ ...config, type: 'sse' }, context, headers));
  }
}

/** One message in each WebSocket frame. */
@injectable()
export class WebSocketTransportPlugin extends BuiltInTransportPlugin<WebSocketConfig> {
  readonly type: string = 'websocket';
  protected readonly configRules: RuleTable = {
    ...rulesFor('ws', 'wss', 'http', 'https'),
    oauth: { ...OFF, expected: 'false, since a WebSocket gets no OAuth' },
  };

  protected async createTransport(config: WebSocketConfig, context: TransportContext): Promise<PluginTransport> {
    const { WebSocketTransport } = await import('./websocket.js');
    return forCallers(config, (headers) => new WebSocketTransport(config, context, headers));
  }
}
