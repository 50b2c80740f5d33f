import { TerminalPrompt } from '../../plugins/confirmation/terminal-prompt.js';
import type { ConfirmationPlugin } from '../contracts/confirmation.js';
import type { ClientManagerOptions, ConfirmationChoice } from '../contracts/options.js';
import { MANAGER_RULES } from '../support/options/tables.js';
import { invalidOption } from './options.js';

const FIXED_ANSWERS = {
  allow: { requestConfirmation: async () => true },
  deny: { requestConfirmation: async () => false },
};

/**
 * The plugins to ask, in order, or `'allow'` if every call is allowed. Bound plugins come first, whether they were
 * bound before or after the module was loaded, and the option can still deny what they allow.
 */
export function confirmationsFor(
  bound: readonly ConfirmationChoice[],
  option: ClientManagerOptions['confirmation'],
): ConfirmationPlugin[] | 'allow' {
  const { accepts, expected } = MANAGER_RULES.confirmation;
  if (!accepts(bound)) throw invalidOption(`What is bound to TOKENS.Confirmation must be ${expected}.`);
  const given = [option ?? (bound.length === 0 ? 'prompt' : [])].flat();
  const firstWord = given.findIndex((choice) => typeof choice === 'string');
  if (firstWord >= 0 && given.findLastIndex((choice) => typeof choice !== 'string') > firstWord) {
    throw invalidOption(
      `A plugin in "confirmation" comes after '${given[firstWord] as string}', so it would never be asked. Put it first.`,
    );
  }
  if ([...bound, ...given].every((choice) => choice === 'allow') && bound.length + given.length > 0) return 'allow';
  // The prompt is only for undecided calls, so it cannot veto a call that a bound plugin allows.
  const prompt = given.indexOf('prompt');
  const vetoes = (prompt < 0 ? given : given.slice(0, prompt)).map(pluginFor);
  return [...bound.map((choice) => withVetoes(pluginFor(choice), vetoes)), ...given.map(pluginFor)];
}

function pluginFor(choice: ConfirmationChoice): ConfirmationPlugin {
  if (choice === 'prompt') return new TerminalPrompt();
  return typeof choice === 'string' ? FIXED_ANSWERS[choice] : choice;
}

/** A call that `plugin` allows is then passed to `vetoes`. The first of them that decides is final. */
function withVetoes(plugin: ConfirmationPlugin, vetoes: readonly ConfirmationPlugin[]): ConfirmationPlugin {
  if (vetoes.length === 0) return plugin;
  return {
    async requestConfirmation(request) {
      // A copy, so that a change to the arguments cannot mislead the next plugin.
      const ask = (asked: ConfirmationPlugin): ReturnType<ConfirmationPlugin['requestConfirmation']> =>
        asked.requestConfirmation({ ...request, args: structuredClone(request.args) });
      const answer = await ask(plugin);
      if (answer !== true) return answer;
      for (const veto of vetoes) {
        const decision = await ask(veto);
        if (decision !== undefined) return decision;
      }
      return true;
    },
  };
}
