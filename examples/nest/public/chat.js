// What `useChat` does in a React page: it keeps the history, sends all of it, and applies the AI SDK's stream to it.
import { stream, user } from './api.js';
import { callContent, isWaiting } from './calls.js';
import { button, byId, element, note, problem, row, showRows } from './dom.js';

const CHAT_KEY = `chat of ${user}`;
const messages = JSON.parse(sessionStorage[CHAT_KEY] ?? '[]');
let calls = [];
let isBusy = false;
let hasFailed = false;

const lastPartsIn = (state) => messages.at(-1)?.parts.filter((part) => part.state === state) ?? [];
const callOf = (part) => calls.find(({ id }) => id === part.toolCallId);

export function say(text) {
  if (isBusy) return;
  // The backend leaves an unanswered request out of the history, and its call stays in the inbox.
  for (const part of lastPartsIn('approval-responded'))
    Object.assign(part, { state: 'approval-requested', approval: { id: part.approval.id } });
  messages.push({ id: String(messages.length), role: 'user', parts: [{ type: 'text', text }] });
  void takeTurn();
  byId('messages').scrollTop = byId('messages').scrollHeight;
}

function answer(part, approved, reason) {
  Object.assign(part, { state: 'approval-responded', approval: { ...part.approval, approved, reason } });
}

/** Goes on once each request has its answer, from here or the inbox. Sending an answer again runs nothing twice. */
export function updateChat(latestCalls = calls) {
  calls = latestCalls;
  for (const part of lastPartsIn('approval-requested')) {
    const call = callOf(part);
    if (call && !isWaiting(call)) answer(part, call.decision?.approved ?? false, call.decision?.reason);
  }
  const isAnswered = lastPartsIn('approval-responded').length > 0 && lastPartsIn('approval-requested').length === 0;
  if (isAnswered && !isBusy && !hasFailed) void takeTurn();
  else show();
}

async function takeTurn() {
  [isBusy, hasFailed] = [true, false];
  byId('chat-problem').replaceChildren();
  show();
  try {
    for await (const { data } of stream('POST', '/chat', { messages })) {
      if (data !== '[DONE]') apply(JSON.parse(data));
      show();
    }
    // A turn that leaves an answer unused would otherwise be sent again without end.
    if (lastPartsIn('approval-responded').length > 0) throw new Error('The answer ended early.');
  } catch (error) {
    hasFailed = true;
    byId('chat-problem').append(row(problem(error.message), button('Try again', takeTurn)));
  }
  isBusy = false;
  updateChat();
}

function apply({ type, toolCallId, toolName, input, delta, approvalId, output, errorText }) {
  if (type === 'error') throw new Error(errorText);
  if (messages.at(-1).role === 'user') messages.push({ id: String(messages.length), role: 'assistant', parts: [] });
  const { parts } = messages.at(-1);
  const call = { type: 'dynamic-tool', toolCallId, toolName, input };
  const update = (fields) =>
    Object.assign(
      parts.findLast((part) => part.toolCallId === toolCallId),
      fields,
    );
  if (type === 'start-step') parts.push({ type: 'step-start' });
  if (type === 'text-start') parts.push({ type: 'text', text: '' });
  if (type === 'text-delta') parts.findLast((part) => part.type === 'text').text += delta;
  if (type === 'tool-input-available') parts.push({ ...call, state: 'input-available' });
  if (type === 'tool-input-error') parts.push({ ...call, state: 'output-error', errorText });
  if (type === 'tool-approval-request') update({ state: 'approval-requested', approval: { id: approvalId } });
  if (type === 'tool-output-available') update({ state: 'output-available', output });
  if (type === 'tool-output-error') update({ state: 'output-error', errorText });
  if (type === 'tool-output-denied') update({ state: 'output-denied' });
}

/** The backend's record of a call has its bound arguments, its progress, and a result that this page may have missed. */
function callFor(part) {
  const state = {
    'output-available': 'completed',
    'output-error': 'failed',
    'output-denied': 'denied',
    'approval-requested': 'pending',
  };
  const call = {
    originalName: part.toolName,
    args: part.input,
    state: state[part.state] ?? (isBusy ? 'running' : 'unknown'),
    ...callOf(part),
  };
  return {
    ...call,
    result: call.result ?? (call.state === 'denied' ? undefined : part.output),
    error: call.error ?? (part.errorText && { error: part.errorText }),
  };
}

function partContent({ role, text, call, toolCallId, isOpen }) {
  if (!call) return element('p', { className: role }, text);
  const decide = (approved) => () => {
    answer(
      lastPartsIn('approval-requested').find((part) => part.toolCallId === toolCallId),
      approved,
    );
    updateChat();
  };
  const buttons = row(button('Approve', decide(true), 'primary'), button('Deny', decide(false), 'danger'));
  const prompt = isOpen && call.mayApproveInChat ? buttons : note('This call waits in the inbox.');
  return element(
    'div',
    { className: 'stack' },
    callContent(call),
    call.state === 'pending' && call.deferredCallId && prompt,
  );
}

function show() {
  const list = byId('messages');
  const isAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  const open = lastPartsIn('approval-requested');
  const rows = messages.flatMap(({ id, role, parts }) =>
    parts
      .filter(({ text, toolCallId }) => text || toolCallId)
      .map((part) =>
        part.text
          ? { id, role, text: part.text }
          : { toolCallId: part.toolCallId, call: callFor(part), isOpen: open.includes(part) },
      ),
  );
  list.ariaBusy = String(isBusy);
  showRows(list, rows, partContent);
  if (isAtEnd) list.scrollTop = list.scrollHeight;
  for (const control of document.querySelectorAll('#say button, #suggestions button')) control.disabled = isBusy;
  try {
    sessionStorage[CHAT_KEY] = JSON.stringify(messages);
  } catch {
    // The history is too large for the browser's storage, so a reload goes back to the last one that fitted.
  }
}

export function clearChat() {
  messages.length = 0;
  show();
  location.reload();
}

show();
