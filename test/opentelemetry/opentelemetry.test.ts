import { context, metrics, propagation, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { CompositePropagator, W3CBaggagePropagator, W3CTraceContextPropagator } from '@opentelemetry/core';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { openAIChatTools } from 'mcp-patchbay/agents';
import { openTelemetry } from 'mcp-patchbay/opentelemetry';
import { expect, onTestFinished, test } from 'vitest';
import { managerWith, outcomeOf } from '../confirmation/support.js';
import { connectLines } from '../gateway/support.js';
import { fixture, nodeServer, projectRoot, startHttpServer } from '../support/index.js';
import { testManager } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';

class PullReader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

/** An SDK that keeps everything in memory. */
function createSdk() {
  const [exporter, reader] = [new InMemorySpanExporter(), new PullReader()];
  return {
    providers: {
      tracerProvider: new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
      meterProvider: new MeterProvider({ readers: [reader] }),
    },
    spans: () => exporter.getFinishedSpans(),
    durations: async () => (await reader.collect()).resourceMetrics.scopeMetrics[0].metrics[0],
  };
}

function startGlobalSdk() {
  const sdk = createSdk();
  trace.setGlobalTracerProvider(sdk.providers.tracerProvider);
  metrics.setGlobalMeterProvider(sdk.providers.meterProvider);
  context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
  const propagators = [new W3CTraceContextPropagator(), new W3CBaggagePropagator()];
  propagation.setGlobalPropagator(new CompositePropagator({ propagators }));
  onTestFinished(() => [trace, metrics, context, propagation].forEach((api) => api.disable()));
  return sdk;
}

test('records a span and a duration by the conventions, with no content', async () => {
  const sdk = createSdk();
  const manager = testManager({ middleware: openTelemetry(sdk.providers), tenant: 'acme' });
  const { url } = await startHttpServer(fixture('fast-server.mjs'), ['--http', 'json']);
  await manager.initializeFromConfig({ local: nodeServer(fixture('fast-server.mjs')), remote: { url } }, 'strict');
  await manager.executeTool('echo', { text: 'private' });
  await manager.executeTool('remote__echo', { text: 'private' });

  const common = {
    'mcp.method.name': 'tools/call',
    'mcp.protocol.version': '2025-11-25',
    'gen_ai.operation.name': 'execute_tool',
    'gen_ai.tool.name': 'echo',
  };
  const expected = [
    { ...common, 'patchbay.server': 'local', 'network.transport': 'pipe' },
    { ...common, 'patchbay.server': 'remote', 'network.transport': 'tcp', 'network.protocol.name': 'http' },
  ];
  expect(sdk.spans().map(({ name, kind, status, attributes }) => [name, kind, status.code, attributes])).toEqual(
    expected.map((known) => [
      'tools/call echo',
      SpanKind.CLIENT,
      SpanStatusCode.UNSET,
      { ...known, 'patchbay.tenant': 'acme' },
    ]),
  );
  const { descriptor, dataPoints } = await sdk.durations();
  expect(descriptor).toMatchObject({ name: 'mcp.client.operation.duration', unit: 's' });
  expect(dataPoints.map(({ attributes }) => attributes)).toEqual(expected);
  const [seconds, nanoseconds] = sdk.spans()[0].duration;
  expect(dataPoints[0].value.sum).toBeGreaterThan(0);
  expect(dataPoints[0].value.sum).toBeLessThanOrEqual(seconds + nanoseconds / 1e9);
  expect(dataPoints[0].value.buckets.boundaries).toHaveLength(14);
});

test.each([
  [true, { baggage: 'plan=pro' }],
  [false, {}],
  [undefined, {}],
])('continues the active trace in _meta (baggage: %s)', async (baggage, expected) => {
  const sdk = startGlobalSdk();
  let inner;
  let innerBaggage;
  const spy = (call, next) => {
    inner = trace.getActiveSpan();
    innerBaggage = propagation.getActiveBaggage();
    return next(call);
  };
  const { manager, calls } = await managerWith({ middleware: [openTelemetry({ baggage }), spy] });
  const parent = trace.getTracer('test').startSpan('request');
  const withBaggage = propagation.setBaggage(context.active(), propagation.createBaggage({ plan: { value: 'pro' } }));
  const meta = { mine: 1 };
  await context.with(trace.setSpan(withBaggage, parent), () => manager.executeTool('write', {}, { meta }));

  const [span] = sdk.spans();
  const { traceId, spanId } = span.spanContext();
  expect(span.parentSpanContext).toEqual(parent.spanContext());
  expect(inner).toBe(span);
  expect(innerBaggage !== undefined).toBe(baggage === true);
  const { progressToken: _, ...sent } = calls[0]._meta;
  expect(sent).toEqual({ mine: 1, traceparent: `00-${traceId}-${spanId}-01`, ...expected });
  expect(meta).toEqual({ mine: 1 });
});

test('classifies tool errors, JSON-RPC errors and failures of the host', async () => {
  const sdk = createSdk();
  const tools = [
    { name: 'sorry', answer: () => ({ isError: true, content: [] }) },
    { name: 'broken', answer: () => Promise.reject(Object.assign(new Error('No disk'), { code: -32050 })) },
    { name: 'forbidden' },
  ];
  const confirmation = { requestConfirmation: async ({ toolName }) => toolName !== 'forbidden' };
  const { manager } = await managerWith({ middleware: openTelemetry(sdk.providers), confirmation }, tools);
  const outcomes = [];
  for (const { name } of tools) outcomes.push(await outcomeOf(manager.executeTool(name)));

  expect(outcomes).toEqual(['ran', 'SERVER_ERROR', 'DENIED']);
  for (const records of [sdk.spans(), (await sdk.durations()).dataPoints]) {
    expect(records.map(({ attributes }) => attributes['error.type'])).toEqual(['tool_error', '-32050', 'DENIED']);
    expect(records[1].attributes['rpc.response.status_code']).toBe('-32050');
  }
  expect(sdk.spans().map(({ status }) => status.code)).toEqual(Array(3).fill(SpanStatusCode.ERROR));
  expect(sdk.spans()[1].status.message).toContain('No disk');
});

test('captures content only when asked', async () => {
  const sdk = createSdk();
  const { manager } = await managerWith({ middleware: openTelemetry({ ...sdk.providers, captureContent: true }) });
  const { content } = await manager.executeTool('write', { path: 'a' });
  expect(sdk.spans()[0].attributes).toMatchObject({
    'gen_ai.tool.call.arguments': '{"path":"a"}',
    'gen_ai.tool.call.result': JSON.stringify(content),
  });
});

test('does nothing without an SDK, and picks up one that starts later', async () => {
  const { manager, calls } = await managerWith({ middleware: openTelemetry() });
  await manager.executeTool('write');
  expect(calls[0]._meta?.traceparent).toBeUndefined();
  const sdk = startGlobalSdk();
  await manager.executeTool('write');
  expect(sdk.spans()).toHaveLength(1);
  expect((await sdk.durations()).dataPoints[0].value.count).toBe(1);
});

test('captures a long integer with all its digits, and the model gets the result', async () => {
  const sdk = createSdk();
  const manager = testManager({ middleware: openTelemetry({ ...sdk.providers, captureContent: true }) });
  await manager.connectServer('exact', nodeServer(`${projectRoot}/test/agents/exact-server.mjs`));
  const call = { id: 'c', function: { name: 'next', arguments: '{"id":1234567890123456789}' } };
  const [{ content }] = await openAIChatTools(manager).run([call]);
  expect(content).toBe('Got 1234567890123456789.\n{"next":1234567890123456791}');
  expect(sdk.spans()[0].attributes).toMatchObject({
    'gen_ai.tool.call.arguments': '{"id":1234567890123456789}',
    'gen_ai.tool.call.result': '{"next":1234567890123456791}',
  });
});

const fail = () => {
  throw new Error('The collector is gone.');
};

test.each([
  ['a span that cannot start', { tracerProvider: new BasicTracerProvider({ sampler: { shouldSample: fail } }) }],
  [
    'a span that cannot end',
    { tracerProvider: new BasicTracerProvider({ spanProcessors: [{ onStart() {}, onEnd: fail }] }) },
  ],
  ['a meter', { meterProvider: { getMeter: fail } }],
])('%s does not change how a call ends', async (_, providers) => {
  const confirmation = { requestConfirmation: async ({ toolName }) => toolName === 'read' };
  const { manager } = await managerWith({ middleware: openTelemetry(providers), confirmation });
  expect(await outcomeOf(manager.executeTool('read'))).toBe('ran');
  expect(await outcomeOf(manager.executeTool('write'))).toBe('DENIED');
});

test('refuses an unknown option', () => {
  expect(() => openTelemetry({ bagage: true })).toThrow('Did you mean "baggage"?');
});

const TRACE_ID = '0af7651916cd43dd8448eb211c80319c';
const CLIENT_SPAN_ID = 'b7ad6b7169203331';
const CLIENT_TRACE = { traceparent: `00-${TRACE_ID}-${CLIENT_SPAN_ID}-01`, tracestate: 'acme=1', baggage: 'plan=pro' };

test.each([false, true])(
  'a gateway’s client keeps its trace in each kind of request (baggage: %s)',
  async (baggage) => {
    const sdk = startGlobalSdk();
    const server = await startPuppet({
      prompts: [{ name: 'greet' }],
      resources: [{ name: 'note', uri: 'x://note' }],
      capabilities: { completions: {}, extensions: { 'com.example/vault': {}, 'io.modelcontextprotocol/skills': {} } },
      answers: { 'completion/complete': () => ({ completion: { values: [] } }) },
    });
    const { request } = await connectLines({ s: server.config() }, { middleware: openTelemetry({ baggage }) });
    const requests = {
      'tools/call': { name: 'echo' },
      'prompts/get': { name: 'greet' },
      'resources/read': { uri: 'x://note' },
      'completion/complete': { ref: { type: 'ref/prompt', name: 'greet' }, argument: { name: 'a', value: '' } },
      'vault/unlock': {},
      'skills/list': {},
    };
    for (const [method, params] of Object.entries(requests)) {
      await request(method, { ...params, _meta: CLIENT_TRACE });
      const spanId = method === 'tools/call' ? sdk.spans()[0].spanContext().spanId : CLIENT_SPAN_ID;
      expect(server.paramsOf(method).at(-1)._meta).toMatchObject({
        ...CLIENT_TRACE,
        traceparent: `00-${TRACE_ID}-${spanId}-01`,
      });
    }
    expect(sdk.spans()[0].parentSpanContext).toMatchObject({ traceId: TRACE_ID, spanId: CLIENT_SPAN_ID });
  },
);

test('a trace in _meta comes before the active one, which is linked, unless it is malformed', async () => {
  const sdk = startGlobalSdk();
  const { manager } = await managerWith({ middleware: openTelemetry() });
  const active = trace.getTracer('test').startSpan('request');
  for (const meta of [CLIENT_TRACE, { traceparent: 'nonsense', baggage: 7 }])
    await context.with(trace.setSpan(context.active(), active), () => manager.executeTool('write', {}, { meta }));
  expect(sdk.spans()).toMatchObject([
    { parentSpanContext: { traceId: TRACE_ID }, links: [{ context: active.spanContext() }] },
    { parentSpanContext: active.spanContext(), links: [] },
  ]);
});
