// Bounds synchronous work whose cost is the product of two untrusted sizes, such as templates and URIs. The work counts
// its own steps, so that the outcome depends on the input alone, and not on how busy the machine is.

/** Made once, since an error's stack trace costs more than most of the work. */
const OUT_OF_STEPS = new Error('The work is past its limit of steps.');

/** The limit of the work that is running. It is global, since that work may pass through a public interface. */
let current: { left: number } | undefined;

/** Counts steps of the running work, and interrupts it once it is past its limit. A step is some tens of nanoseconds. */
export function spend(steps: number): void {
  if (current && (current.left -= steps) < 0) throw OUT_OF_STEPS;
}

/** A number of steps that several pieces of work share. */
export class StepLimit {
  readonly #steps: { left: number };

  constructor(private readonly max: number) {
    this.#steps = { left: max };
  }

  /** Gives back steps, up to the limit. Work that earns some for each item of its input stays linear in their number. */
  add(steps: number): this {
    this.#steps.left = Math.min(this.max, Math.max(0, this.#steps.left) + steps);
    return this;
  }

  /** The result of `work`, or of `otherwise` if the steps run out. Inside other limited work, only that one's limit counts. */
  run<T>(work: () => T, otherwise: () => T): T {
    if (current) return work();
    current = this.#steps;
    try {
      return work();
    } catch (error) {
      if (error !== OUT_OF_STEPS) throw error;
    } finally {
      current = undefined;
    }
    return otherwise();
  }
}
