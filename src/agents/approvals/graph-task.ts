// What a tool can learn of its LangGraph task. `interrupt()` alone will not do: it hands out a task's answers in the order
// of its calls, which may change from one run to the next, and so may give a call the answer to another question.
import { delay } from '../../support/async/waiting.js';
import { isRecord } from '../../support/json/json.js';

/** What LangGraph gives a tool in its config. `state` comes from a `ToolNode`. */
export interface GraphConfig {
  readonly signal?: AbortSignal;
  readonly interrupt?: (value: unknown) => unknown;
  readonly state?: unknown;
  readonly durability?: string;
  readonly configurable?: {
    readonly thread_id?: unknown;
    readonly checkpoint_ns?: string;
    readonly checkpoint_map?: Readonly<Record<string, string>>;
    readonly __pregel_task_id?: string;
    readonly __pregel_scratchpad?: Scratchpad;
    readonly __pregel_checkpointer?: Checkpointer;
  };
}

export interface AnsweredQuestion {
  readonly question: Record<string, unknown>;
  readonly answer: unknown;
}

interface Scratchpad {
  readonly resume: readonly unknown[];
  /** An answer that names no interrupt. Every task gets it. */
  readonly nullResume?: unknown;
  readonly interruptCounter: number;
}

type StoredWrite = [task: string, channel: string, value: unknown];

interface Checkpointer {
  getTuple(config: object): Promise<{ pendingWrites?: StoredWrite[] } | undefined>;
  putWrites(config: object, writes: [channel: string, value: unknown][], task: string): Promise<void>;
}

/** The task under which LangGraph stores an answer that names no interrupt. */
const NULL_TASK = '00000000-0000-0000-0000-000000000000';
const RESUME = '__resume__';
const MAX_WRITE_WAIT_MS = 2000;
const WRITE_POLL_MS = 20;

/** The scratchpads of the task runs that have erased their answer, and so must not wait for it again. */
const erasedRuns = new WeakSet<Scratchpad>();

function isAnswer([task, channel, value]: StoredWrite): boolean {
  return task === NULL_TASK && channel === RESUME && value !== undefined;
}

/** LangGraph pauses or leaves a node by throwing, and such an error must reach it. */
export function graphSignalIn(error: unknown): object | undefined {
  for (let cause = error, depth = 0; isRecord(cause) && depth < 10; cause = cause.cause, depth++) {
    if (cause.is_bubble_up === true) return cause;
  }
  return undefined;
}

/** One run of one task. `createAgent` has a task for each tool call, and a `ToolNode` one for all. */
export class GraphTask {
  /** `undefined` where there is no graph that can pause. */
  static of({ interrupt, durability, configurable = {} }: GraphConfig): GraphTask | undefined {
    const { __pregel_scratchpad: scratchpad, __pregel_checkpointer: checkpointer } = configurable;
    if (!interrupt || !checkpointer || !Array.isArray(scratchpad?.resume)) return undefined;
    return new GraphTask(scratchpad, interrupt, checkpointer, configurable, durability);
  }

  private constructor(
    /** The same object for all calls of this run of the task. */
    readonly scratchpad: Scratchpad,
    private readonly interrupt: (value: unknown) => unknown,
    private readonly checkpointer: Checkpointer,
    private readonly config: NonNullable<GraphConfig['configurable']>,
    private readonly durability: string | undefined,
  ) {}

  /** All that the task has been given, oldest first. The answer to its next question will come after these. */
  get answers(): readonly unknown[] {
    const { resume, nullResume } = this.scratchpad;
    return nullResume === undefined ? resume : [...resume, nullResume];
  }

  /** The questions of `pause` with which the graph last stopped, and to which this task has an answer. */
  async takeAnswered(): Promise<AnsweredQuestion[]> {
    const { answers } = this;
    if (answers.length === 0) return [];
    const isFirstAnswer = this.scratchpad.resume.length === 0;
    await this.eraseStoredAnswer();
    return (await this.#shownQuestions()).flatMap((question) => {
      const { task, position } = isRecord(question.answerAt) ? question.answerAt : {};
      // Another task's question is answered here only by an answer that names no interrupt.
      const isOwn = task === this.config.__pregel_task_id || (isFirstAnswer && position === 0);
      const answer = isOwn && typeof position === 'number' ? answers[position] : undefined;
      return answer === undefined ? [] : { question, answer };
    });
  }

  /**
   * LangGraph keeps an answer that names no interrupt in the checkpoint of each enclosing graph, and `invoke(null)` would
   * give it to the next question too. Call this before an answer is used, and before `pause`.
   */
  async eraseStoredAnswer(): Promise<void> {
    const { scratchpad } = this;
    // LangGraph does not wait for its own write of the answer, which could then land on top of ours.
    const isBeingWritten = scratchpad.nullResume !== undefined && this.durability !== 'exit';
    const waitUntil = isBeingWritten && !erasedRuns.has(scratchpad) ? performance.now() + MAX_WRITE_WAIT_MS : 0;
    erasedRuns.add(scratchpad);
    for (const namespace of this.#graphNamespaces()) {
      let isStored: boolean;
      while (!(isStored = (await this.#storedWrites(namespace)).some(isAnswer)) && performance.now() < waitUntil)
        await delay(WRITE_POLL_MS);
      if (isStored) await this.checkpointer.putWrites(this.#checkpointOf(namespace), [[RESUME, undefined]], NULL_TASK);
    }
  }

  /** Throws the interrupt. Call this and `skipAnswers` in the task's async context. */
  pause(question: object): never {
    const value = { ...question, answerAt: { task: this.config.__pregel_task_id, position: this.answers.length } };
    for (;;) this.interrupt(value);
  }

  /** Takes the answers up to `position`, so that a later interrupt of the task does not get one of them. */
  skipAnswers(position: number): void {
    while (this.scratchpad.interruptCounter < Math.min(position, this.answers.length - 1)) this.interrupt(undefined);
  }

  /** The values of the interrupts that reached the outermost graph, and so its caller. */
  async #shownQuestions(): Promise<Record<string, unknown>[]> {
    // Such as `agent:<task id>|tools:<task id>`. A nested task's interrupt may have been lost on its way out.
    const [outermost = '', ...nested] = (this.config.checkpoint_ns ?? '').split('|');
    return (await this.#storedWrites(''))
      .filter(([writer, channel]) => channel === '__interrupt__' && (nested.length === 0 || outermost.endsWith(writer)))
      .flatMap(([, , interrupts]) => [interrupts].flat().filter(isRecord))
      .map(({ value }) => value)
      .filter(isRecord);
  }

  /** A task of the functional API has a namespace too, but shares the checkpoint of its graph. */
  #graphNamespaces(): string[] {
    const entries = Object.entries(this.config.checkpoint_map ?? {});
    return entries.filter(([, id], at) => id !== entries[at - 1]?.[1]).map(([namespace]) => namespace);
  }

  async #storedWrites(namespace: string): Promise<StoredWrite[]> {
    return (await this.checkpointer.getTuple(this.#checkpointOf(namespace)))?.pendingWrites ?? [];
  }

  /** The current checkpoint of one enclosing graph. The outermost has the namespace `''`. */
  #checkpointOf(namespace: string): object {
    const { thread_id, checkpoint_map: checkpoints } = this.config;
    return { configurable: { thread_id, checkpoint_ns: namespace, checkpoint_id: checkpoints?.[namespace] } };
  }
}
