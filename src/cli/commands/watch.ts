import { lastValueFrom } from 'rxjs';
import type { ToolChange } from '../../index.js';
import { oneLine } from '../../support/text.js';
import type { CommonOptions, Invocation } from '../invocation.js';
import { keepConnected } from '../reconnect.js';
import { Session } from '../session.js';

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

  invocation.defer(keepConnected(session));
  await lastValueFrom(manager.servers$);
}
