import { button, byId, element, reporting, showRows } from './dom.js';
import { questionContent } from './question.js';

const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));
const { user: userForm, call: callForm, 'add-server': serverForm } = document.forms;

async function send(method, url, body) {
  if (method !== 'GET') byId('problem').textContent = '';
  const headers = { 'content-type': 'application/json' };
  const response = await fetch(url, { method, headers, body: JSON.stringify(body) });
  const answer = response.status === 204 ? undefined : await response.json();
  if (!response.ok) throw new Error(answer.message ?? answer.error);
  return answer;
}

async function showTools() {
  const tools = await send('GET', '/tools');
  const { tool: select } = callForm.elements;
  const chosen = select.value;
  select.replaceChildren(
    ...tools.map(({ name }) => element('option', { value: name, selected: name === chosen }, name)),
  );
}

async function showStanding() {
  const rows = (await send('GET', '/standing-approvals')).map(({ server, tool }) => {
    const revoke = () => send('DELETE', path`/standing-approvals/${server}?tool=${tool}`).then(showStanding);
    return element('li', {}, `${tool} on ${server}`, button('Revoke', revoke));
  });
  byId('standing').replaceChildren(...rows);
}

function serverRow({ name, state, error }) {
  const logIn = async () => location.assign((await send('POST', path`/servers/${name}/login`)).url);
  const needsLogin = error?.code === 'AUTH_REQUIRED';
  return element(
    'li',
    {},
    `${name}: ${needsLogin ? 'needs a login' : (error?.error ?? state)}`,
    needsLogin ? button('Log in', logIn) : '',
    button('Remove', () => send('DELETE', path`/servers/${name}`)),
  );
}

function approvalContent({ id, server, toolName, args, changes }) {
  const answer = (choice) => () => send('POST', path`/approvals/${id}`, { answer: choice }).then(showStanding);
  return [
    `${toolName} on ${server}${changes.length > 0 ? ', which has changed since you allowed it' : ''}`,
    element('pre', {}, JSON.stringify(args, undefined, 2)),
    button('Allow once', answer('once')),
    button('Always allow', answer('always')),
    button('Deny', answer('no')),
  ];
}

/** The response has one line for each report of progress, and then the result or the error. */
async function call(name, args) {
  const [bar, output] = [element('progress'), element('pre')];
  byId('calls').prepend(element('li', {}, `${name} `, bar, output));
  try {
    const headers = { 'content-type': 'application/json', accept: 'application/x-ndjson' };
    const response = await fetch(path`/tools/${name}`, { method: 'POST', headers, body: args });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = '';
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const lines = (rest + chunk.value).split('\n');
      rest = lines.pop();
      const { progress, total } = JSON.parse(lines.at(-1) ?? '{}').progress ?? {};
      if (total) bar.value = progress / total;
    }
    const { content, message, error } = JSON.parse(rest);
    output.textContent = content?.map((block) => block.text ?? `[${block.type}]`).join('\n') ?? message ?? error;
  } finally {
    bar.remove();
  }
}

let events;
function listen() {
  events = new EventSource('/events?types=tools,servers,approvals,questions');
  const on = (type, show) =>
    events.addEventListener(
      type,
      reporting(({ data }) => show(JSON.parse(data))),
    );
  on('tools', showTools);
  on('servers', (servers) => byId('servers').replaceChildren(...servers.map(serverRow)));
  on('approvals', (approvals) => showRows(byId('approvals'), approvals, approvalContent));
  on('questions', (questions) =>
    showRows(byId('questions'), questions, (question) =>
      questionContent(question, (result) => send('POST', path`/questions/${question.id}`, result)),
    ),
  );
  events.addEventListener(
    'open',
    reporting(() => Promise.all([showTools(), showStanding()])),
  );
  // A browser reconnects after a lost stream, but not after an error status, such as a proxy's while a replica is down.
  events.addEventListener('error', () => events.readyState === EventSource.CLOSED && setTimeout(listen, 1000));
}

function switchTo(user) {
  document.cookie = `user=${user}; SameSite=Lax`;
  location.reload();
}

userForm.elements.user.value = /(?:^|; )user=([^;]+)/.exec(document.cookie)?.[1] ?? 'demo';
userForm.onsubmit = reporting(() => switchTo(userForm.elements.user.value));
callForm.onsubmit = reporting(() => call(callForm.elements.tool.value, callForm.elements.args.value));
serverForm.onsubmit = reporting(() => {
  const { server, url } = serverForm.elements;
  return send('PUT', path`/servers/${server.value}`, { url: url.value });
});
byId('erase').onclick = reporting(async () => {
  if (!confirm("Delete this user's servers, logins and approvals?")) return;
  events.close();
  await send('DELETE', '/account');
  switchTo('demo');
});
listen();
