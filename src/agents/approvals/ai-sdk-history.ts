import type { ModelMessage, ToolApprovalResponse, ToolCallPart } from 'ai';

/** An approval response, with the call that it answers. */
export interface AnsweredCall {
  readonly response: ToolApprovalResponse;
  readonly call: Pick<ToolCallPart, 'toolCallId' | 'toolName' | 'input'>;
  /** The `questionIn` of the messages before the call. */
  readonly question: string;
}

const partsOf = ({ content }: ModelMessage) => (typeof content === 'string' ? [] : content);

/**
 * The text of the last user message. Some providers number the tool calls of every conversation from 0, so this tells
 * their calls apart. Unlike a whole history, it stays the same in a UI's format and when earlier turns are dropped.
 */
export function questionIn(messages: readonly ModelMessage[]): string {
  const { content = '' } = messages.findLast(({ role }) => role === 'user') ?? {};
  return typeof content === 'string'
    ? content
    : content.map((part) => (part.type === 'text' ? part.text : '')).join('');
}

/** The answer for which the SDK runs a call, by its own rule: one in the last message, for a call with no result there. */
export function answerBeingRun(messages: readonly ModelMessage[] = [], toolCallId: string): AnsweredCall | undefined {
  const last = messages.at(-1);
  if (last?.role !== 'tool') return undefined;
  if (last.content.some((part) => part.type === 'tool-result' && part.toolCallId === toolCallId)) return undefined;
  return answersIn([last], messages).find(({ call }) => call.toolCallId === toolCallId);
}

/** The denials that the model has not replied to yet. */
export function newDenials(messages: readonly ModelMessage[]): AnsweredCall[] {
  const unseen = messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1);
  return answersIn(unseen, messages).filter(({ response }) => !response.approved);
}

function answersIn(some: readonly ModelMessage[], all: readonly ModelMessage[]): AnsweredCall[] {
  const responses = some.flatMap((message) =>
    partsOf(message).filter((part) => part.type === 'tool-approval-response'),
  );
  if (responses.length === 0) return [];
  const calls = new Map<string, Omit<AnsweredCall, 'response'>>();
  const requests = new Map<string, Omit<AnsweredCall, 'response'> | undefined>();
  let question = '';
  for (const message of all) {
    if (message.role === 'user') question = questionIn([message]);
    for (const part of message.role === 'assistant' ? partsOf(message) : []) {
      if (part.type === 'tool-call') calls.set(part.toolCallId, { call: part, question });
      if (part.type === 'tool-approval-request') requests.set(part.approvalId, calls.get(part.toolCallId));
    }
  }
  return responses.flatMap((response) => {
    const asked = requests.get(response.approvalId);
    return asked ? { response, ...asked } : [];
  });
}
