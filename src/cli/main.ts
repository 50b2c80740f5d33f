#!/usr/bin/env node
import { constants } from 'node:os';
import { CommanderError } from 'commander';
import { messageOf, PatchbayError } from '../contracts/errors.js';
import { ignore, untilAborted } from '../support/async/waiting.js';
import { EXIT, Invocation, UsageError } from './terminal/invocation.js';
import { createProgram } from './program.js';
import { Terminal } from './terminal/terminal.js';

const terminal = new Terminal();
const stopping = new AbortController();
const invocation = new Invocation(terminal, stopping.signal);

function stop(exitCode: number): void {
  if (stopping.signal.aborted) return;
  process.exitCode = exitCode;
  stopping.abort();
  terminal.silence();
}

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
    stop(exitCode);
  });
}
process.stderr.on('error', ignore);
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  // The reader has closed the pipe, as `head` does.
  if (error.code === 'EPIPE' || error.code === 'ECONNRESET') return stop(Number(process.exitCode ?? 0));
  terminal.error(`Could not write the output: ${error.message}`);
  stop(EXIT.failed);
});

async function main(): Promise<void> {
  const program = createProgram(invocation);
  try {
    await untilAborted(program.parseAsync(), stopping.signal);
  } catch (error) {
    // The stdout of `serve` belongs to the protocol.
    if (!stopping.signal.aborted) report(error, program.opts().json === true && program.args[0] !== 'serve');
  }
  await invocation.cleanUp();
  finished = true;
  if (signalCount === 0) await terminal.flush();
  process.exit();
}

void main();
