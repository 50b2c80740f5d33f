import type {
  ClientCapabilities,
  CreateMessageRequest,
  CreateMessageResult,
  CreateMessageResultWithTools,
  ElicitRequest,
  ElicitResult,
  Root,
} from '@modelcontextprotocol/sdk/types.js';

export interface HandlerContext {
  readonly server: string;
  /** Absent on a shared server if it is not sure whose request this is. */
  readonly tenant?: string;
  /** The `context` of the request that raised this one, if that is sure. */
  readonly context?: unknown;
  /** Its key among the `inputRequests` of a 2026-07-28 result. */
  readonly key?: string;
  /** Aborts when the server no longer wants the answer. */
  readonly signal: AbortSignal;
}

type Handler<Request, Answer> = (request: Request, context: HandlerContext) => Answer | Promise<Answer>;

export type ElicitationHandler = Handler<ElicitRequest['params'], ElicitResult>;
export type SamplingHandler = Handler<CreateMessageRequest['params'], CreateMessageResult>;
/** For the option `samplingTools`: the request may offer tools, and the answer may use them. */
export type ToolSamplingHandler = Handler<CreateMessageRequest['params'], CreateMessageResultWithTools>;
export type Roots = readonly Root[] | ((context: HandlerContext) => readonly Root[] | Promise<readonly Root[]>);

/** Answers to a server's requests. A capability is declared only if its answer is given. */
export interface ServerRequestHandlers {
  readonly onElicitation?: ElicitationHandler;
  /** Hears that the person has finished on the page of a URL elicitation. */
  readonly onElicitationComplete?: (elicitationId: string, context: Omit<HandlerContext, 'signal'>) => void;
  readonly onSampling?: SamplingHandler | ToolSamplingHandler;
  readonly roots?: Roots;
}

/** What a manager offers to its servers. */
export interface ClientFeatures extends ServerRequestHandlers {
  /** Whether `onSampling` takes requests that offer tools. */
  readonly samplingTools?: boolean;
  /** The settings of each protocol extension that the application supports, by its id. */
  readonly extensions?: Readonly<Record<string, object>>;
  /** Declared in place of what the other options imply, by a manager that speaks for another client. */
  readonly capabilities?: ClientCapabilities;
}
