import type {
  CreateMessageRequest,
  CreateMessageResult,
  ElicitRequest,
  ElicitResult,
  Root,
} from '@modelcontextprotocol/sdk/types.js';

export interface HandlerContext {
  readonly server: string;
  readonly tenant?: string;
  /** Aborts when the server no longer wants the answer. */
  readonly signal: AbortSignal;
}

type Handler<Request, Answer> = (request: Request, context: HandlerContext) => Answer | Promise<Answer>;

export type ElicitationHandler = Handler<ElicitRequest['params'], ElicitResult>;
export type SamplingHandler = Handler<CreateMessageRequest['params'], CreateMessageResult>;

/** Answers to a server's requests. A capability is declared only if its answer is given. */
export interface ServerRequestHandlers {
  readonly onElicitation?: ElicitationHandler;
  readonly onSampling?: SamplingHandler;
  readonly roots?: readonly Root[] | ((context: HandlerContext) => readonly Root[] | Promise<readonly Root[]>);
}
