import type { ReadStream, WriteStream } from 'node:tty';
import {
  checkOptions,
  type ConfirmationPlugin,
  type ConfirmationRequest,
  type DefinitionChange,
  KeyedQueue,
  PatchbayError,
  quoted,
  type Rules,
  rules,
} from '../../src/plugin/index.js';
import { Keyboard } from './keyboard.js';
import { describeCall } from './describe-call.js';
import type { ApprovalAnswer } from './web-approvals.js';

export interface TerminalPromptOptions {
  /** By default, stdin. */
  readonly input?: ReadStream;
  /** By default, stderr, or stdout if only that is a terminal. */
  readonly output?: WriteStream;
}

const OPTION_RULES: Rules<TerminalPromptOptions> = {
  input: rules.withMethods('a readable stream', 'on', 'pause'),
  output: rules.withMethods('a writable stream', 'write'),
};

const REPLIES = new Map<string, ApprovalAnswer | 'view'>([
  ...['y', 'yes', 'o', 'once'].map((word) => [word, 'once'] as const),
  ...['a', 'always'].map((word) => [word, 'always'] as const),
  ...['', 'n', 'no'].map((word) => [word, 'no'] as const),
  ...['v', 'view'].map((word) => [word, 'view'] as const),
]);

/** A key pressed this soon after a prompt was typed before the user could read it. */
const QUIET_MS = 200;
/** The pause after a withdrawn prompt, so that a user who was about to answer it does not answer the next one. */
const WITHDRAWAL_PAUSE_MS = 1000;

/** Shared by all prompts, because all managers in a process share its terminal. */
const promptQueue = new KeyedQueue<ReadStream>();

/** Asks on the terminal, for one call at a time: once, always or no. */
export class TerminalPrompt implements ConfirmationPlugin {
  readonly #options: TerminalPromptOptions;

  constructor(options: TerminalPromptOptions = {}) {
    checkOptions('TerminalPrompt', options, OPTION_RULES);
    this.#options = options;
  }

  async requestConfirmation(request: ConfirmationRequest): Promise<boolean> {
    const { approval, signal } = request;
    if ((await approval.recall()).approved) return true;
    const { input = process.stdin, output = process.stderr.isTTY ? process.stderr : process.stdout } = this.#options;

    const takeTurn = async (): Promise<boolean> => {
      if (!input.isTTY || !input.readable || !output.isTTY) throw noTerminal(request);
      // An "always" may have been given while this call waited.
      const { approved, changes } = await approval.recall();
      if (approved) return true;
      signal.throwIfAborted();
      const answer = await ask(request, changes, { input, output });
      if (answer === 'always') await approval.remember();
      return answer !== 'no';
    };
    return promptQueue.run(input, takeTurn, signal);
  }
}

async function ask(
  request: ConfirmationRequest,
  changes: readonly DefinitionChange[],
  { input, output }: Required<TerminalPromptOptions>,
): Promise<ApprovalAnswer> {
  const { signal } = request;
  const show = (isWhole: boolean): string => {
    const { text, isCut } = describeCall(request, changes, { columns: output.columns || 80, isWhole });
    output.write(text);
    return `Allow? [y] once, [a] always, [N] no${isCut ? ', [v] view what is not shown' : ''}: `;
  };

  const keyboard = await Keyboard.borrow(input);
  try {
    for (let choices = show(false); ; ) {
      await keyboard.discardTypeAhead(QUIET_MS, signal);
      if (!signal.aborted) output.write(choices);
      const line = await keyboard.readLine(signal);
      if (line === undefined) break;
      const reply = REPLIES.get(line.trim().toLowerCase());
      if (reply === 'view') choices = show(true);
      else if (reply) return reply;
    }
    output.write(signal.aborted ? '\nThe call was withdrawn.\n' : '\n');
    if (signal.aborted) await keyboard.discardTypeAhead(WITHDRAWAL_PAUSE_MS, signal);
    return 'no';
  } finally {
    keyboard.release();
  }
}

function noTerminal({ toolName, server }: ConfirmationRequest): PatchbayError {
  const message =
    `${quoted(toolName)} needs approval, and there is no terminal to ask on. Choose a policy with the manager's ` +
    "`confirmation` option: 'allow', 'deny', confirmationRules([...]), new WebApprovals() or a plugin of your own.";
  return new PatchbayError('DENIED', message, { server });
}
