import { logIn, path, send } from './api.js';
import { badge, button, byId, element, note, row, showRows } from './dom.js';

const STATES = {
  pending: ['Needs approval', 'wait'],
  approved: ['Approved, not run', 'wait'],
  running: ['Running', 'wait'],
  completed: ['Done', 'good'],
  denied: ['Denied', 'bad'],
  expired: ['Expired'],
  failed: ['Failed', 'bad'],
  unknown: ['May or may not have run', 'bad'],
};

export const isWaiting = ({ state }) => state === 'pending' || state === 'approved';
const time = (at) => new Date(at).toLocaleString([], { weekday: 'short', hour: 'numeric', minute: '2-digit' });

function resultContent({ content = [], structuredContent, isError }) {
  const text = (value) => element('pre', { className: isError ? 'error' : '' }, value);
  if (content.length === 0)
    return [text(structuredContent ? JSON.stringify(structuredContent, undefined, 2) : 'No content')];
  // Text is shown as it came. Parsing JSON in it would round a long id.
  return content.map((block) =>
    block.type === 'image'
      ? element('img', { src: `data:${block.mimeType};base64,${block.data}`, alt: 'An image that the tool returned' })
      : text(block.text ?? block.resource?.text ?? `[${block.type}] ${block.uri ?? block.resource?.uri ?? ''}`),
  );
}

/** A call as the chat, the inbox and the list of calls all show it. */
export function callContent({
  originalName,
  server,
  args = {},
  state,
  changes = [],
  decision,
  progress,
  result,
  error,
}) {
  const title = element(
    'span',
    { className: 'grow' },
    element('b', {}, originalName),
    ' ',
    note(server && `on ${server}`),
  );
  const lines = Object.entries(args).map(([name, value]) => `${name}: ${JSON.stringify(value)}`);
  const decided =
    decision && `${decision.approved ? 'Approved' : 'Denied'} by ${decision.by ?? 'the user'}, ${time(decision.at)}`;
  const share = progress?.total > 0 && { value: progress.progress / progress.total };
  return [
    row(title, badge(...STATES[result?.isError && state === 'completed' ? 'failed' : state])),
    lines.length > 0 && element('pre', { className: 'args' }, lines.join('\n')),
    changes.length > 0 &&
      note(`Since you allowed this tool, it has changed in: ${changes.map((change) => change.path).join(', ')}`),
    note(decision?.reason ? `${decided}: ${decision.reason}` : decided),
    state === 'running' && element('progress', { ariaLabel: 'Progress', ...share }),
    ...(result ? resultContent(result) : []),
    error &&
      element('p', { className: 'error' }, error.code === 'AUTH_REQUIRED' ? 'The server needs a login.' : error.error),
    error?.code === 'AUTH_REQUIRED' && row(button('Log in', () => logIn(server))),
  ];
}

function inboxContent(call) {
  const reason = element('input', { placeholder: 'Reason (optional)', ariaLabel: 'Reason' });
  const decide = (answer) => () =>
    send('POST', path`/approvals/${call.deferredCallId}`, { answer, reason: reason.value || undefined });
  // An approved call has not been sent if the rate limit refused it, or if its replica stopped first.
  if (call.state === 'approved') return [...callContent(call), row(button('Run', decide('once'), 'primary'))];
  const always = call.mayAllowAlways && button('Always allow', decide('always'));
  return [
    ...callContent(call),
    note(call.description),
    note(`Expires ${time(call.expiresAt)}`),
    row(button('Approve', decide('once'), 'primary'), always, button('Deny', decide('no'), 'danger'), reason),
  ];
}

function historyContent(call) {
  // The library keeps a deferred call's result, even if the log has lost it.
  const isStored = call.deferredCallId && ['completed', 'failed'].includes(call.state) && !call.result && !call.error;
  const fetchResult = async ({ target }) =>
    target.parentNode.replaceWith(...resultContent(await send('POST', path`/approvals/${call.deferredCallId}/run`)));
  return [...callContent(call), isStored && row(button('Show the result', fetchResult))];
}

export function showCalls(calls, tools) {
  const describe = (call) => ({ ...call, description: tools.find(({ name }) => name === call.toolName)?.description });
  const waiting = calls.filter(isWaiting).map(describe);
  byId('waiting').textContent = waiting.length > 0 ? `${waiting.length} waiting` : '';
  showRows(byId('inbox'), waiting, inboxContent);
  showRows(
    byId('calls'),
    calls
      .filter((call) => !isWaiting(call))
      .slice(-20)
      .reverse(),
    historyContent,
  );
}
