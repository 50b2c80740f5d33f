/** Each tab has its own user, and names it in every request. */
export const user = sessionStorage.user ?? 'demo';

export const path = (parts, ...values) => String.raw({ raw: parts }, ...values.map(encodeURIComponent));

async function request(method, url, body, signal) {
  // With `prefer`, a call's request ends when the call starts. A browser has only six connections to a host.
  const headers = { 'content-type': 'application/json', 'x-user': user, prefer: 'respond-async' };
  const response = await fetch(url, { method, headers, signal, body: JSON.stringify(body) });
  if (response.ok) return response;
  const { message, error } = await response.json().catch(() => ({}));
  throw new Error(message ?? error ?? `The backend answered with status ${response.status}.`);
}

export async function send(method, url, body) {
  const response = await request(method, url, body);
  return response.status === 204 ? undefined : response.json();
}

/** Reads server-sent events. `EventSource` can send neither a header nor a body. */
export async function* stream(method, url, body, signal) {
  const reader = (await request(method, url, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const events = (rest + chunk.value).split('\n\n');
    rest = events.pop();
    for (const event of events) {
      const lines = event.split('\n');
      const field = (name) => lines.find((line) => line.startsWith(`${name}: `))?.slice(name.length + 2);
      if (field('data')) yield { type: field('event'), data: field('data') };
    }
  }
}

export async function logIn(server) {
  const { url } = await send('POST', path`/servers/${server}/login`);
  // The callback is a navigation, which has no `x-user` header.
  document.cookie = `user=${user}; SameSite=Lax; max-age=600`;
  location.assign(url);
}
