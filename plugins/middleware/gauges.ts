import { type MeterProvider, metrics } from '@opentelemetry/api';
import { type MiddlewareHost, onAbort, PACKAGE_INFO, type ServerState } from '../../src/plugin/index.js';

/**
 * The open managers, each with its provider, or `undefined` for the global one. All `openTelemetry()` instances share
 * this, since their observations of one gauge would replace each other instead of adding up.
 */
const managers = new Map<WeakRef<MiddlewareHost>, MeterProvider | undefined>();
const dropped = new FinalizationRegistry<WeakRef<MiddlewareHost>>((reference) => managers.delete(reference));
const providersWithGauges = new WeakSet<MeterProvider>();

/** Counts a manager in the gauges until it is closed or garbage-collected. */
export function countManager(host: MiddlewareHost, provider: MeterProvider | undefined): void {
  const reference = new WeakRef(host);
  managers.set(reference, provider);
  dropped.register(host, reference);
  onAbort(host.closed, () => managers.delete(reference));
}

/** Does nothing if the provider has them already. */
export function createGauges(provider: MeterProvider): void {
  if (providersWithGauges.has(provider)) return;
  providersWithGauges.add(provider);
  const meter = provider.getMeter(PACKAGE_INFO.name, PACKAGE_INFO.version);
  meter
    .createObservableGauge('patchbay.tenants.open', { description: 'Tenants whose manager is open.', unit: '{tenant}' })
    .addCallback((result) => result.observe(hostsOf(provider).filter(({ tenant }) => tenant !== undefined).length));
  meter
    .createObservableGauge('patchbay.servers', { description: 'MCP servers, by state.', unit: '{server}' })
    .addCallback((result) => {
      // Zeros are reported too: the SDK goes on exporting the last value of a series that is left out.
      const counts: Record<ServerState, number> = { idle: 0, connecting: 0, ready: 0, failed: 0 };
      for (const host of hostsOf(provider)) for (const { state } of host.ownServers()) counts[state]++;
      for (const [state, count] of Object.entries(counts)) result.observe(count, { 'patchbay.server.state': state });
    });
}

function hostsOf(provider: MeterProvider): MiddlewareHost[] {
  const global = metrics.getMeterProvider();
  const own = [...managers].filter(([, given]) => (given ?? global) === provider);
  return [...new Set(own.flatMap(([reference]) => reference.deref() ?? []))];
}
