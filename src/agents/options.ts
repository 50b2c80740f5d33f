import type { DeferredCall } from '../contracts/deferred-call.js';
import { REQUEST_RULES } from '../support/options/tables.js';
import { type Rule, rules, type Rules } from '../support/options/check.js';
import type { CallOptionsSource, ModelCall } from './calls.js';
import { type ModelProvider, PROVIDER_PROFILES } from './provider-profiles.js';

export interface AdapterOptions {
  /**
   * Whose rules apply. By default, those of the adapter's API or of the framework's model. `'other'` is the cautious choice
   * for any provider, and the default where the model is not known.
   */
  readonly provider?: ModelProvider;
  /** The limit on the characters of one result that a model gets at once. By default, 40,000. `Infinity` lifts it. */
  readonly maxResultChars?: number;
  /** The limit on the bytes of images and files in one result. By default, 3,750,000, which is 5 MB in base64. */
  readonly maxMediaBytes?: number;
  /** The maximum number of tools offered. By default, the provider's limit. */
  readonly maxTools?: number;
  /** Called once for each tool that is left out. By default, a warning goes to stderr. */
  readonly onOmitted?: (tool: { readonly name: string; readonly reason: string }) => void;
  /**
   * Called for each error whose message is hidden from the model, such as a plain `Error` from a plugin. If it returns
   * a string, the model is shown that. By default, a warning goes to stderr.
   */
  readonly onError?: (error: unknown, call: ModelCall) => unknown;
  /** Options for each call, such as `context`, `onProgress` and `onElicitation`, or a function that gives them. */
  readonly callOptions?: CallOptionsSource;
}

export interface FrameworkOptions extends AdapterOptions {
  /**
   * Whether the answer in the framework's own approval flow decides a deferred call. If not, only `deferredCalls.approve`
   * and `deny` do. By default, `true`.
   */
  readonly approveInChat?: boolean | ((call: DeferredCall) => boolean | Promise<boolean>);
  /** Who answers in that flow. It is recorded as the decision's `by`. */
  readonly chatUser?: string;
}

const MIN_RESULT_CHARS = 1000;

const atLeast = (min: number): Rule =>
  rules.custom(`at least ${min}`, (value) => typeof value === 'number' && value >= min);

export const ADAPTER_RULES: Rules<AdapterOptions> = {
  provider: rules.oneOf(Object.keys(PROVIDER_PROFILES)),
  maxResultChars: atLeast(MIN_RESULT_CHARS),
  maxMediaBytes: atLeast(0),
  maxTools: rules.count,
  onOmitted: rules.function,
  onError: rules.function,
  callOptions: rules.either(rules.nested(REQUEST_RULES), rules.function),
};

export const FRAMEWORK_RULES: Rules<FrameworkOptions> = {
  ...ADAPTER_RULES,
  approveInChat: rules.either(rules.boolean, rules.function),
  chatUser: rules.text,
};
