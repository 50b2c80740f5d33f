import { type LoginRequest, printable, quoted } from '../../../src/plugin/index.js';
import { ignore } from '../../shared/errors.js';
import { withTimeLimit } from '../../shared/time-limit.js';
import type { OAuthSetup } from '../setup.js';

/** Runs `wait` with the server's timeouts paused, until the login times out or `signal` aborts. */
export function waitForUser<T>(
  { context, loginTimeout }: OAuthSetup,
  page: Pick<LoginRequest, 'url' | 'state' | 'userCode'>,
  signal: AbortSignal,
  wait: (request: LoginRequest) => Promise<T>,
): Promise<T> {
  const limit = { ms: loginTimeout, message: `Nobody logged in within ${loginTimeout} ms.`, signal };
  const request = { ...page, server: context.name, tenant: context.tenant };
  return context.withoutTimeouts(() => withTimeLimit(limit, (signal) => wait({ ...request, signal })));
}

/** The default `openUrl`. The device flow is for machines with no browser, so none is opened for it. */
export async function showLoginPage({ url, userCode, server }: LoginRequest): Promise<void> {
  const task = userCode === undefined ? 'open this page' : `open this page and enter the code ${printable(userCode)}`;
  process.stderr.write(`To log in to ${quoted(server)}, ${task}:\n${url}\n`);
  if (userCode !== undefined) return;
  const { default: open } = await import('open');
  // If no browser opens, the user can use the printed URL.
  await open(url).then((browser) => browser.on('error', ignore), ignore);
}
