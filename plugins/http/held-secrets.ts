import type { Secrets } from '../../src/plugin/index.js';

/** The credentials of one request, which are redacted until it ends. */
export class HeldSecrets {
  readonly #secrets: Secrets;
  #releases: (() => void)[] | undefined = [];

  constructor(secrets: Secrets) {
    this.#secrets = secrets;
  }

  add(headers: Readonly<Record<string, string>>): void {
    for (const [name, value] of Object.entries(headers)) {
      const release = this.#secrets.hold(value, name);
      if (this.#releases) this.#releases.push(release);
      else release();
    }
  }

  release(): void {
    for (const release of this.#releases ?? []) release();
    this.#releases = undefined;
  }
}
