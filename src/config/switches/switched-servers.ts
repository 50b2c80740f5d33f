import { resolve } from 'node:path';
import type { ServerConfig } from '../../contracts/config.js';
import { isSamePath } from '../../support/process/paths.js';
import { quoted } from '../../support/text/text.js';
import { toolsOnAll } from '../entry.js';
import { switchOf } from '../sections.js';
import type { Switch } from './switch.js';

export class SwitchedServers {
  readonly rejected = new Set<string>();
  readonly #namesByFile = new Map<string, string[]>();

  constructor(
    private readonly path: string,
    private readonly switches: readonly Switch[],
  ) {}

  /** A note for each other file that disables servers, since the config file itself does not show why they are off. */
  get notes(): string[] {
    return [...this.#namesByFile].map(
      ([file, names]) => `${this.path}: ${file} switches off ${names.map(quoted).join(', ')}.`,
    );
  }

  apply({ name, entry }: { readonly name: string; readonly entry: unknown }, config: ServerConfig): ServerConfig {
    const decisions = this.switches.flatMap((ask) => ask(name, config.disabled ? undefined : config) ?? []);
    if (decisions.some(({ isRejected }) => isRejected)) this.rejected.add(name);
    const offBy = decisions.find((decision) => decision.offBy)?.offBy;
    if (offBy !== undefined && !isSamePath(offBy, resolve(this.path)) && switchOf(entry) !== 'off') {
      const names = this.#namesByFile.get(offBy) ?? [];
      this.#namesByFile.set(offBy, names);
      names.push(name);
    }
    if (offBy !== undefined || config.disabled) return { ...config, disabled: true };

    const includeTools = toolsOnAll([config, ...decisions].map((one) => one.includeTools));
    const excludeTools = [...new Set([config, ...decisions].flatMap((one) => one.excludeTools ?? []))];
    return { ...config, ...(includeTools && { includeTools }), ...(excludeTools.length > 0 && { excludeTools }) };
  }
}
