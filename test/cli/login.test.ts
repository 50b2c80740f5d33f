import { expect, it } from 'vitest';
import { startProtectedServer } from '../oauth/provider.js';
import { user } from './support.js';

const QUESTION = 'Is your client registered there? [y/N]';

it('login asks before a secret goes to an issuer that the config does not name, and remembers a yes', async () => {
  const { url, auth } = await startProtectedServer({ clients: { robot: { client_secret: 'robot-secret' } } });
  const oauth = { grant: 'client_credentials', clientId: 'robot', clientSecret: 'robot-secret' };
  const { run, inTerminal } = user({ docs: { url, oauth } });
  const remedy = `set "oauth.issuer" to "${auth.origin}"`;
  expect(await run(['login'], { input: 'y\n' })).toMatchObject({ code: 1, stderr: expect.stringContaining(remedy) });

  const terminal = inTerminal('patchbay login; patchbay login');
  await terminal.after(`"${auth.origin}"`);
  await terminal.after(QUESTION, '\r');
  await terminal.after(remedy);
  await terminal.after(QUESTION);
  expect(auth.grants).toEqual([]);
  terminal.type('y\r');
  await terminal.after('Logged in to "docs"');

  auth.accessTokens.clear();
  expect(await run(['call', 'echo', 'text=in'])).toMatchObject({ code: 0, stdout: 'in\n' });
  expect(await run(['login'])).toMatchObject({ code: 0 });
});
