import { lastValueFrom } from 'rxjs';
import type { ToolChange } from '../../index.js';
import { oneLine } from '../../support/text.js';
import { backoffMs, ignore } from '../../support/waiting.js';
import type { CommonOptions, Invocation } from '../invocation.js';
import { Session } from '../session.js';

const FIRST_RETRY_MS = 1000;
const KINDS = [
  ['added', '+', 'green'],
  ['removed', '-', 'red'],
  ['updated', '~', 'yellow'],
] as const;

export async function watch(invocation: Invocation, options: CommonOptions): Promise<void> {
  const { terminal } = invocation;
  const session = new Session(invocation, options);
  const { manager } = session;
  const { started } = await session.follow((config) => ({ ...config, lazy: false, idleTimeout: undefined }));
  await session.starting(started);

  const print = (change: ToolChange): void => {
    if (options.json) return terminal.json(session.redacted(change), 'one-line');
    const [time, gap] = terminal.isInteractive ? [`${new Date().toTimeString().slice(0, 8)}  `, '  '] : ['', '\t'];
    for (const [kind, sign, style] of KINDS) {
      for (const { name, server } of change[kind]) {
        const cells = [terminal.paint(style, sign), terminal.paint(style, name), oneLine(server)];
        terminal.print(terminal.paint('dim', time) + cells.join(gap));
      }
    }
  };
  const count = Object.keys(manager.toolsManager.getTools()).length;
  manager.toolChanges$.subscribe(print);
  terminal.note(`Watching ${count} ${count === 1 ? 'tool' : 'tools'}. Ctrl-C ends it.`);

  // With every server down, nothing else would keep the process running.
  const timer = setInterval(reconnector(session), FIRST_RETRY_MS);
  invocation.defer(() => clearInterval(timer));
  await lastValueFrom(manager.servers$);
}

/** A manager reconnects at the next call, and a watcher makes none. */
function reconnector(session: Session): () => void {
  const retries = new Map<string, { failures: number; dueAt: number }>();
  return () => {
    for (const { name, state } of session.statuses) {
      const { failures, dueAt } = retries.get(name) ?? { failures: 0, dueAt: 0 };
      if (state === 'ready') retries.delete(name);
      if (state === 'ready' || state === 'connecting' || performance.now() < dueAt) continue;
      retries.set(name, { failures: failures + 1, dueAt: performance.now() + backoffMs(failures + 1, FIRST_RETRY_MS) });
      session.manager.getClient(name).connect().catch(ignore);
    }
  };
}
