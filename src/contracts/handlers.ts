import type {
  ClientCapabilities,
  CreateMessageRequest,
  CreateMessageResult,
  CreateMessageResultWithTools,
  ElicitRequest,
  ElicitResult,
  Root,
} from '@modelcontextprotocol/sdk/types.js';
import type { PluginHost } from './context.js';

export interface HandlerContext {
  readonly server: string;
  /** Absent on a shared server if the request cannot be traced to one tenant. */
  readonly tenant?: string;
  /** The manager whose request this is. Absent on a shared server if the request cannot be traced to one tenant. */
  readonly host?: PluginHost;
  /** The `context` of the caller's request that caused this one, if that is certain. */
  readonly context?: unknown;
  /** Its key among the `inputRequests` of a 2026-07-28 result. */
  readonly key?: string;
  /** Aborts when the server no longer wants the answer. */
  readonly signal: AbortSignal;
}

type Handler<Request, Answer> = (request: Request, context: HandlerContext) => Answer | Promise<Answer>;

export type ElicitationHandler = Handler<ElicitRequest['params'], ElicitResult>;
export type SamplingHandler = Handler<CreateMessageRequest['params'], CreateMessageResult>;
/** For the `samplingTools` option: the request may offer tools, and the result may call them. */
export type ToolSamplingHandler = Handler<CreateMessageRequest['params'], CreateMessageResultWithTools>;
export type Roots = readonly Root[] | ((context: HandlerContext) => readonly Root[] | Promise<readonly Root[]>);

/** Handlers for a server's requests. A capability is declared only if its handler is given. */
export interface ServerRequestHandlers {
  readonly onElicitation?: ElicitationHandler;
  /** Called when the server reports that the user has completed a URL elicitation. */
  readonly onElicitationComplete?: (elicitationId: string, context: Omit<HandlerContext, 'signal'>) => void;
  readonly onSampling?: SamplingHandler | ToolSamplingHandler;
  readonly roots?: Roots;
}

/** The client features that a manager offers to its servers. */
export interface ClientFeatures extends ServerRequestHandlers {
  /** Whether `onSampling` accepts requests that offer tools. */
  readonly samplingTools?: boolean;
  /** The settings of each protocol extension that the application supports, by its id. */
  readonly extensions?: Readonly<Record<string, object>>;
  /** Overrides the capabilities that the other options imply, for a manager that relays for another client. */
  readonly capabilities?: ClientCapabilities;
}
