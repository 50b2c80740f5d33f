import {
  type Attributes,
  type Context,
  context,
  diag,
  type Histogram,
  type MeterProvider,
  metrics,
  propagation,
  SpanKind,
  SpanStatusCode,
  type TracerProvider,
  trace,
} from '@opentelemetry/api';
import {
  checkOptions,
  isRecord,
  type Middleware,
  messageOf,
  PACKAGE_INFO,
  PatchbayError,
  printData,
  type Rules,
  rules,
  type ToolCall,
} from '../../src/plugin/index.js';
import { countManager, createGauges } from './gauges.js';

export interface OpenTelemetryOptions {
  /** By default, the global one. */
  readonly tracerProvider?: TracerProvider;
  /** By default, the global one. */
  readonly meterProvider?: MeterProvider;
  /** Puts each call's arguments and result on its span. They may hold secrets, so by default it does not. */
  readonly captureContent?: boolean;
  /** Sends baggage to servers along with the trace context. It may hold users' data, so by default it does not. */
  readonly baggage?: boolean;
}

const OPTION_RULES: Rules<OpenTelemetryOptions> = {
  tracerProvider: rules.withMethods('a TracerProvider', 'getTracer'),
  meterProvider: rules.withMethods('a MeterProvider', 'getMeter'),
  captureContent: rules.boolean,
  baggage: rules.boolean,
};

const METHOD = 'tools/call';
const BUCKETS_IN_SECONDS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300];
const OVER_HTTP = { 'network.transport': 'tcp', 'network.protocol.name': 'http' };
const NETWORKS = new Map<string, Attributes>([
  ['stdio', { 'network.transport': 'pipe' }],
  ['http', OVER_HTTP],
  ['sse', OVER_HTTP],
  ['websocket', { 'network.transport': 'tcp', 'network.protocol.name': 'websocket' }],
]);

/**
 * Records a span and a duration for each tool call, by the MCP semantic conventions, and propagates the trace. It also
 * has gauges of the tenants and servers of the managers that it is given to.
 */
export function openTelemetry(options: OpenTelemetryOptions = {}): Middleware {
  checkOptions('openTelemetry', options, OPTION_RULES);
  const { tracerProvider = trace, captureContent = false, baggage = false } = options;
  const histograms = new WeakMap<MeterProvider, Histogram>();

  // Looked up for each call and manager: an instrument created before the SDK has started never records anything.
  function instrument(): Histogram {
    const provider = options.meterProvider ?? metrics.getMeterProvider();
    if (!histograms.has(provider)) {
      histograms.set(provider, createHistogram(provider));
      createGauges(provider);
    }
    return histograms.get(provider)!;
  }

  const middleware: Middleware = async (call, next) => {
    const attributes = attributesOf(call);
    const ambient = context.active();
    const parent = safely(() => continuedFrom(call.meta, ambient)) ?? ambient;
    const displaced = trace.getSpan(parent) === trace.getSpan(ambient) ? undefined : trace.getSpanContext(ambient);
    const links = displaced && [{ context: displaced }];
    const span = safely(() =>
      tracerProvider.getTracer(PACKAGE_INFO.name, PACKAGE_INFO.version).startSpan(
        `${METHOD} ${call.originalName}`,
        // The tenant is left off the metric, where each value would create a new time series.
        { kind: SpanKind.CLIENT, attributes: { ...attributes, 'patchbay.tenant': call.tenant }, links },
        parent,
      ),
    );
    const capture = (name: string, value: unknown): void =>
      safely(() => {
        if (captureContent && span?.isRecording()) span.setAttribute(`gen_ai.tool.call.${name}`, printData(value));
      });
    const active = span ? trace.setSpan(parent, span) : parent;
    // The call runs in this context too, since an instrumented HTTP client would send the baggage as a header.
    const outgoing = baggage ? active : propagation.deleteBaggage(active);
    const carrier = {};
    safely(() => propagation.inject(outgoing, carrier));
    const traced = Object.keys(carrier).length === 0 ? call : { ...call, meta: { ...call.meta, ...carrier } };

    const startedAt = performance.now();
    const end = (failure?: Attributes, message?: string): void => {
      safely(() => instrument().record((performance.now() - startedAt) / 1000, { ...attributes, ...failure }, active));
      safely(() => {
        if (failure)
          span?.setAttributes(failure).setStatus({ code: SpanStatusCode.ERROR, ...(message && { message }) });
        span?.end();
      });
    };
    try {
      capture('arguments', call.args);
      const result = await context.with(outgoing, next, undefined, traced);
      if (!result.isError) capture('result', result.structuredContent ?? result.content);
      end(result.isError ? { 'error.type': 'tool_error' } : undefined);
      return result;
    } catch (error) {
      end(failureOf(error), messageOf(error));
      throw error;
    }
  };
  middleware.attach = (host) => {
    countManager(host, options.meterProvider);
    safely(instrument);
  };
  // A pool has no manager until it is used, and its gauges should read zero meanwhile.
  safely(instrument);
  return middleware;
}

/** A call that is relayed, as by the gateway, brings its client's trace context in `_meta`. */
function continuedFrom(meta: ToolCall['meta'], ambient: Context): Context {
  if (!meta) return ambient;
  const texts = Object.entries(meta).filter(([, value]) => typeof value === 'string');
  return propagation.extract(ambient, Object.fromEntries(texts));
}

/** A sampler, processor or propagator that throws must not change how a call ends. */
function safely<T>(record: () => T): T | undefined {
  try {
    return record();
  } catch (error) {
    diag.error(`${PACKAGE_INFO.name} could not record its telemetry.`, error);
    return undefined;
  }
}

function createHistogram(provider: MeterProvider): Histogram {
  return provider.getMeter(PACKAGE_INFO.name, PACKAGE_INFO.version).createHistogram('mcp.client.operation.duration', {
    description: 'How long MCP tool calls take, as the client sees them.',
    unit: 's',
    advice: { explicitBucketBoundaries: BUCKETS_IN_SECONDS },
  });
}

function attributesOf({ originalName, server, transport, protocolVersion }: ToolCall): Attributes {
  return {
    'mcp.method.name': METHOD,
    'gen_ai.operation.name': 'execute_tool',
    'gen_ai.tool.name': originalName,
    ...(protocolVersion && { 'mcp.protocol.version': protocolVersion }),
    ...NETWORKS.get(transport),
    'patchbay.server': server,
  };
}

function failureOf(error: unknown): Attributes {
  if (!(error instanceof PatchbayError)) return { 'error.type': error instanceof Error ? error.name : '_OTHER' };
  const rpcCode = error.code === 'SERVER_ERROR' && isRecord(error.cause) ? error.cause.code : undefined;
  if (typeof rpcCode !== 'number') return { 'error.type': error.code };
  return { 'error.type': String(rpcCode), 'rpc.response.status_code': String(rpcCode) };
}
