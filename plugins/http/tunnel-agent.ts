import { setMaxListeners } from 'node:events';
import type { AgentOptions, ClientRequest } from 'node:http';
import type { Socket } from 'node:net';
import { checkServerIdentity, type PeerCertificate } from 'node:tls';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { allowedAddresses, type Guard } from './networks.js';
import { isSecure, type Proxy } from './proxy.js';

export interface AgentSettings {
  /** An agent serves one URL, so that no socket is reused for a URL that the guard has not checked. */
  readonly url: URL;
  readonly guard?: Guard;
  /** Cancels the sockets that are still opening. */
  readonly signal: AbortSignal;
  readonly pooling?: AgentOptions;
}

type ConnectOptions = Parameters<HttpsProxyAgent<string>['connect']>[1];

/** An agent whose every socket is a tunnel through a proxy. Under a guard, the tunnel leads to the checked address. */
export class TunnelAgent extends HttpsProxyAgent<string> {
  constructor(
    proxy: Proxy,
    private readonly settings: AgentSettings,
  ) {
    const { signal, pooling } = settings;
    setMaxListeners(0, signal);
    super(proxy.origin, { ...pooling, headers: proxy.headers, signal });
  }

  override isSecureEndpoint(): boolean {
    return isSecure(this.settings.url);
  }

  override async connect(request: ClientRequest, options: ConnectOptions): Promise<Socket> {
    const { url, guard, signal } = this.settings;
    const host = guard ? (await allowedAddresses(url, guard))[0]!.address : options.host;
    signal.throwIfAborted();
    let refusal: string | undefined;
    request.once('proxyConnect', ({ statusCode, statusText }: { statusCode: number; statusText: string }) => {
      if (statusCode !== 200) refusal = `The proxy answered HTTP ${statusCode} ${statusText}.`;
    });
    // For a URL with an IP address, the library would check the certificate against the name of the proxy.
    const verify = (_: string, certificate: PeerCertificate): Error | undefined =>
      checkServerIdentity(options.host ?? '', certificate);
    const socket = await super.connect(request, { ...options, host, checkServerIdentity: verify } as ConnectOptions);
    // The library would present the proxy's error as the server's response.
    if (refusal) throw new Error(refusal);
    return socket;
  }
}
