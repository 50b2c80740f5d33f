import { metrics } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { Container } from 'inversify';
import { ClientManager, clientManagerModule, createClientManager, TenantPool, TOKENS } from 'mcp-patchbay';
import { McpModule } from 'mcp-patchbay/nestjs';
import { openTelemetry } from 'mcp-patchbay/opentelemetry';
import { expect, onTestFinished, test } from 'vitest';
import { startApp, startTool } from '../nestjs/support.js';
import { expectCollected } from '../support/garbage.js';
import { testManager, testPool } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';

class PullReader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

const NONE = { tenants: 0, idle: 0, connecting: 0, ready: 0, failed: 0 };

function createSdk() {
  const reader = new PullReader();
  const gauges = async () => {
    const { resourceMetrics, errors } = await reader.collect();
    expect(errors).toEqual([]);
    const pointsOf = (name) =>
      resourceMetrics.scopeMetrics[0].metrics.find(({ descriptor }) => descriptor.name === name).dataPoints;
    const [tenants, ...others] = pointsOf('patchbay.tenants.open');
    expect([tenants.attributes, others]).toEqual([{}, []]);
    const byState = pointsOf('patchbay.servers').map(({ attributes, value }) => {
      expect(Object.keys(attributes)).toEqual(['patchbay.server.state']);
      return [attributes['patchbay.server.state'], value];
    });
    return { tenants: tenants.value, ...Object.fromEntries(byState) };
  };
  return { meterProvider: new MeterProvider({ readers: [reader] }), gauges };
}

test("count a pool's open tenants and servers, each shared one once, and return to zero", async () => {
  const [{ meterProvider, gauges }, puppet, shared] = [createSdk(), await startPuppet(), await startPuppet()];
  const pool = testPool({
    middleware: openTelemetry({ meterProvider }),
    sharedServers: { shared: shared.config() },
    servers: (tenant) => ({ [tenant]: puppet.config(), lazy: puppet.config({ lazy: true }) }),
  });
  expect(await gauges()).toEqual(NONE);
  const release = shared.hold();
  const started = pool.start();
  await expect.poll(gauges).toEqual({ ...NONE, connecting: 1 });
  release();
  await started;
  await Promise.all(['ann', 'bob', 'cy'].map((tenant) => pool.get(tenant)));
  expect(await gauges()).toEqual({ ...NONE, tenants: 3, ready: 4, idle: 3 });
  shared.drop();
  await pool.evict('cy');
  await expect.poll(gauges).toEqual({ ...NONE, tenants: 2, ready: 2, idle: 2, failed: 1 });
  await pool.close();
  expect(await gauges()).toEqual(NONE);
});

test('add up over the plugins of one provider, and keep providers apart', async () => {
  const [one, other, puppet] = [createSdk(), createSdk(), await startPuppet()];
  for (const sdks of [[one], [one, one], [one, other]]) {
    const middleware = sdks.map(({ meterProvider }) => openTelemetry({ meterProvider }));
    await testManager({ middleware }).connectServer('s', puppet.config());
  }
  expect([await one.gauges(), await other.gauges()]).toEqual([3, 1].map((ready) => ({ ...NONE, ready })));
});

test('start with the first call after a global SDK has, in a Nest application', async () => {
  const [{ meterProvider, gauges }, puppet] = [createSdk(), await startPuppet()];
  const servers = { s: puppet.config() };
  const options = { confirmation: 'allow', middleware: openTelemetry(), servers, tenants: { sharedServers: servers } };
  const { app, manager } = await startApp({ imports: [McpModule.forRoot(options)] });
  await app.get(TenantPool).get('ann');
  metrics.setGlobalMeterProvider(meterProvider);
  onTestFinished(() => metrics.disable());
  await manager.executeTool('echo');
  expect(await gauges()).toEqual({ ...NONE, tenants: 1, ready: 2 });
  await app.close();
  expect(await gauges()).toEqual(NONE);
});

test("leave out a Nest application's own tools, which every tenant has", async () => {
  const { meterProvider, gauges } = createSdk();
  const { pool } = await startTool(() => 'done', {}, { middleware: openTelemetry({ meterProvider }) });
  await Promise.all([pool.get('ann'), pool.get('bob')]);
  expect(await gauges()).toEqual({ ...NONE, tenants: 2 });
});

test('count a manager whose middleware is bound in a container', async () => {
  const [{ meterProvider, gauges }, container] = [createSdk(), new Container()];
  container.bind(TOKENS.Middleware).toDynamicValue(async () => openTelemetry({ meterProvider }));
  container.load(clientManagerModule({ tenant: 'ann' }));
  await using _manager = await container.getAsync(ClientManager);
  expect(await gauges()).toEqual({ ...NONE, tenants: 1 });
});

test('do not count a tenant that is being purged', async () => {
  const [{ meterProvider, gauges }, attached] = [createSdk(), []];
  const spy = Object.assign((call, next) => next(call), { attach: ({ tenant }) => attached.push(tenant) });
  await testPool({ middleware: [openTelemetry({ meterProvider }), spy] }).purge('ann');
  expect([attached, await gauges()]).toEqual([[undefined], NONE]);
});

test('hold neither a closed pool nor a manager that was dropped without closing', async () => {
  const [{ meterProvider, gauges }, puppet, references] = [createSdk(), await startPuppet(), []];
  const spy = Object.assign((call, next) => next(call), { attach: (host) => references.push(new WeakRef(host)) });
  const middleware = [openTelemetry({ meterProvider }), spy];
  await (async () => {
    await using pool = new TenantPool({ middleware, sharedServers: { s: puppet.config() } });
    references.push(new WeakRef(pool), new WeakRef(await pool.get('ann')));
    createClientManager({ middleware, tenant: 'bob' });
  })();
  expect(references).toHaveLength(5);
  await expectCollected(references);
  expect(await gauges()).toEqual(NONE);
});
