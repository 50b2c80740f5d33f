#!/usr/bin/env node
import { constants } from 'node:os';
import { dirname } from 'node:path';
import { CommanderError } from 'commander';
import { messageOf, PatchbayError, tryOrNothing } from '../contracts/errors.js';
import { ignore, untilAborted } from '../support/async/waiting.js';
import { isSamePath } from '../support/process/paths.js';
import { realPathOf } from '../support/process/real-paths.js';
import { createProgram } from './program.js';
import { EXIT, invocation, UsageError } from './terminal/invocation.js';
import { terminal } from './terminal/terminal.js';

function report(error: unknown, asJson: boolean): void {
  if (error instanceof CommanderError && error.exitCode === 0) return;
  // Commander has printed its own message.
  if (!(error instanceof CommanderError)) terminal.error(messageOf(error));
  const failure = error instanceof CommanderError ? new UsageError(error.message.replace(/^error: /, '')) : error;
  if (asJson) {
    terminal.json(failure instanceof PatchbayError ? failure : { success: false, error: messageOf(failure) });
  }
  process.exitCode = failure instanceof UsageError ? EXIT.usage : EXIT.failed;
}

let signalCount = 0;
let finished = false;
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
  process.on(signal, () => {
    const exitCode = 128 + constants.signals[signal];
    // On exit, the stdio transport kills whatever children are left.
    if (++signalCount > 1 || finished) process.exit(exitCode);
    invocation.stop(exitCode);
  });
}
process.stderr.on('error', ignore);
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  // The reader has closed the pipe, as `head` does.
  if (error.code === 'EPIPE' || error.code === 'ECONNRESET') return invocation.stop(Number(process.exitCode ?? 0));
  terminal.error(`Could not write the output: ${error.message}`);
  invocation.stop(EXIT.failed);
});

/** Windows keeps the working folder as it was typed, so that `c:\app` and `C:\App` would give two configs of one server. */
function respellFolder(): void {
  const [typed, real] = [process.cwd(), realPathOf('.')];
  if (typed === real || !isSamePath(typed, real)) return;
  // Windows may skip a change to the same folder.
  tryOrNothing(() => process.chdir(dirname(real)));
  process.chdir(real);
}

async function main(): Promise<void> {
  tryOrNothing(respellFolder);
  const program = createProgram();
  try {
    await untilAborted(program.parseAsync(), invocation.signal);
  } catch (error) {
    // The stdout of `serve` belongs to the protocol.
    if (!invocation.signal.aborted) report(error, program.opts().json === true && program.args[0] !== 'serve');
  }
  await invocation.cleanUp();
  finished = true;
  if (signalCount === 0) await terminal.flush();
  process.exit();
}

void main();
