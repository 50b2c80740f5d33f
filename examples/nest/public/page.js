import { logIn, path, send, stream, user } from './api.js';
import { showCalls } from './calls.js';
import { clearChat, say, updateChat } from './chat.js';
import { action, badge, button, byId, element, note, row, showRows } from './dom.js';
import { schemaForm } from './form.js';

const SERVER_STATES = {
  idle: ['Idle'],
  connecting: ['Connecting', 'wait'],
  ready: ['Ready', 'good'],
  failed: ['Failed', 'bad'],
};
let [tools, calls] = [[], []];

async function loadTools() {
  tools = await send('GET', '/tools');
  const chosen = byId('tool').value;
  const groups = [...Map.groupBy(tools, ({ server }) => server)].map(([label, group]) =>
    element(
      'optgroup',
      { label },
      group.map(({ name }) => element('option', { value: name, selected: name === chosen }, name)),
    ),
  );
  byId('tool').replaceChildren(...groups);
  showToolForm();
  showCalls(calls, tools);
}

function showToolForm() {
  const tool = tools.find(({ name }) => name === byId('tool').value);
  showRows(byId('tool-form'), tool ? [tool] : [], ({ name, description, inputSchema }) => {
    const status = element('small', { role: 'status' });
    async function submit(args) {
      status.textContent = '';
      const { deferredCallId } = await send('POST', path`/tools/${name}`, args);
      status.textContent = deferredCallId ? 'Sent to the inbox.' : 'Sent. See Calls, below.';
    }
    return [element('p', {}, description), schemaForm(inputSchema, { submit, label: 'Call' }, status)];
  });
}

async function loadStanding() {
  showRows(byId('standing'), await send('GET', '/standing-approvals'), ({ server, tool }) => {
    const revoke = () => send('DELETE', path`/standing-approvals/${server}?tool=${tool}`).then(loadStanding);
    return row(element('span', { className: 'grow' }, `${tool} on ${server}`), button('Revoke', revoke));
  });
}

function serverContent({ name, state, error }) {
  const needsLogin = error?.code === 'AUTH_REQUIRED';
  const isBuiltIn = name === 'app' || name === 'everything';
  return [
    row(
      element('b', { className: 'grow' }, name),
      needsLogin
        ? [badge('Needs a login', 'wait'), button('Log in', () => logIn(name), 'primary')]
        : badge(...SERVER_STATES[state]),
      !isBuiltIn && button('Remove', () => send('DELETE', path`/servers/${name}`).then(loadStanding)),
    ),
    !needsLogin && note(error?.error),
  ];
}

function questionContent({ id, server, message, mode, url, requestedSchema }) {
  const answer = (result) => send('POST', path`/questions/${id}`, result);
  const submit = (content) => answer({ action: 'accept', content });
  const decline = button('Decline', () => answer({ action: 'decline' }));
  return [
    element('p', {}, element('b', {}, server), ` asks: ${message}`),
    mode === 'url' && element('a', { href: url, target: '_blank', rel: 'noreferrer' }, url),
    schemaForm(requestedSchema ?? {}, { submit, label: mode === 'url' ? 'Done' : 'Answer', prefill: true }, decline),
  ];
}

const countApproved = (list) => list.filter(({ decision, state }) => decision?.approved && state !== 'approved').length;
const ON_EVENT = {
  tools: loadTools,
  servers: (servers) => showRows(byId('servers'), servers, serverContent),
  questions: (questions) => showRows(byId('questions'), questions, questionContent),
  async calls(latest) {
    const mayHaveAllowed = countApproved(latest) !== countApproved(calls);
    calls = latest;
    showCalls(calls, tools);
    updateChat(calls);
    if (mayHaveAllowed) await loadStanding();
  },
};

let listening;
/** One stream carries every change, from any replica. A hidden tab gives its connection back. */
async function listen() {
  listening?.abort();
  if (document.hidden) return;
  const { signal } = (listening = new AbortController());
  while (!signal.aborted) {
    try {
      let isFirst = true;
      for await (const { type, data } of stream(
        'GET',
        `/events?types=${Object.keys(ON_EVENT).join()}`,
        undefined,
        signal,
      )) {
        if (type === 'error') break;
        if (isFirst) await Promise.all([loadTools(), loadStanding(), loadSuggestions()]);
        isFirst = false;
        byId('connection').textContent = '';
        await ON_EVENT[type](JSON.parse(data));
      }
    } catch (error) {
      if (!signal.aborted) console.warn(error);
    }
    if (!signal.aborted) byId('connection').textContent = 'Reconnecting…';
    await new Promise((resolve) => setTimeout(resolve, 1000));
  }
}

async function loadSuggestions() {
  const { model, suggestions } = await send('GET', '/chat');
  byId('model').textContent = `model: ${model}`;
  byId('suggestions').replaceChildren(...suggestions.map((text) => button(text, () => say(text))));
}

function switchTo(name) {
  sessionStorage.user = name;
  location.reload();
}

byId('user').elements.user.value = user;
byId('user').onsubmit = action(({ target }) => switchTo(target.elements.user.value));
byId('erase').onclick = action(async () => {
  if (!confirm(`Erase the servers, logins, calls and chat of ${user}?`)) return;
  listening.abort();
  await send('DELETE', '/account').catch((error) => {
    void listen();
    throw error;
  });
  sessionStorage.removeItem('user');
  clearChat();
});
byId('say').onsubmit = action(({ target }) => {
  say(target.elements.text.value);
  target.reset();
});
byId('new-chat').onclick = action(clearChat);
byId('tool').onchange = showToolForm;

const SERVER_FIELDS = { name: { type: 'string', title: 'Name' }, url: { type: 'string', title: 'URL' } };
async function addServer({ name, url }) {
  if (!name) throw new Error('"name" is required.');
  await send('PUT', path`/servers/${name}`, { url });
  byId('add-server').querySelector('form').reset();
}
byId('add-server').append(
  schemaForm({ properties: SERVER_FIELDS, required: ['name', 'url'] }, { submit: addServer, label: 'Add' }),
);

document.onvisibilitychange = listen;
void listen();
