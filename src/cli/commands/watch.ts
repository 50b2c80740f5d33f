import type { ToolChange } from '../../index.js';
import { oneLine } from '../../support/text/text.js';
import { type CommonOptions, invocation } from '../terminal/invocation.js';
import { terminal } from '../terminal/terminal.js';
import { openSession } from './open-session.js';

const KINDS = [
  ['added', '+', 'green'],
  ['removed', '-', 'red'],
  ['updated', '~', 'yellow'],
] as const;

export async function watch(options: CommonOptions): Promise<void> {
  const session = await openSession(options, 'followed');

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
  await session.run('watchTools', undefined, {
    signal: invocation.signal,
    onNotification({ method, params: { change, count } }) {
      if (method === 'changed') print(change as ToolChange);
      else terminal.note(`Watching ${Number(count)} ${count === 1 ? 'tool' : 'tools'}. Ctrl-C ends it.`);
    },
  });
}
