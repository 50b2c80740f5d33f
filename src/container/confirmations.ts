import { TerminalPrompt } from '../../plugins/confirmation/terminal-prompt.js';
import { DEFER } from '../calls/confirmer.js';
import type { ConfirmationPlugin } from '../contracts/confirmation.js';
import type { ClientManagerOptions, ConfirmationChoice } from '../contracts/options.js';
import type { StorePlugin } from '../contracts/store.js';
import { MANAGER_RULES } from '../support/options/tables.js';
import { assertAtomic } from '../support/storage/records.js';
import { invalidOption } from './options.js';

const POLICIES = {
  allow: { requestConfirmation: async () => true },
  deny: { requestConfirmation: async () => false },
  defer: DEFER,
};

/**
 * The plugins to ask, in order, or `'allow'` if every call is allowed. Bound plugins come first, whether they were
 * bound before or after the module was loaded, and the option can still deny what they allow.
 */
export function confirmationsFor(
  store: StorePlugin,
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
  if (bound.includes('defer') || (given.includes('defer') && given.length - firstWord > 1)) {
    throw invalidOption(
      `'defer' must be the last entry of the option "confirmation", and only plugins may come before it.`,
    );
  }
  if (given.includes('defer')) assertAtomic(store);
  if ([...bound, ...given].every((choice) => choice === 'allow') && bound.length + given.length > 0) return 'allow';
  // A person is asked only about undecided calls, and so cannot veto a call that a bound plugin allows.
  const person = given.findIndex((choice) => choice === 'prompt' || choice === 'defer');
  const vetoes = (person < 0 ? given : given.slice(0, person)).map(pluginFor);
  return [...bound.map((choice) => withVetoes(pluginFor(choice), vetoes)), ...given.map(pluginFor)];
}

function pluginFor(choice: ConfirmationChoice): ConfirmationPlugin {
  if (choice === 'prompt') return new TerminalPrompt();
  return typeof choice === 'string' ? POLICIES[choice] : choice;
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
