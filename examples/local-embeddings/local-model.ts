import { once } from 'node:events';
import { MessageChannel, Worker } from 'node:worker_threads';

export interface LocalModel extends AsyncDisposable {
  /** Options for `EmbeddingSearch`. */
  readonly options: { model: string; batchSize: number; embed: (texts: string[]) => Promise<number[][]> };
}

/** all-MiniLM-L6-v2 in one lasting worker, so that it is loaded once and never blocks the event loop. */
export function localModel(): LocalModel {
  const worker = new Worker(new URL('./worker.js', import.meta.url));
  const ended = new AbortController();
  worker.on('error', (error) => ended.abort(error));
  worker.on('exit', () => ended.abort(new Error('The embedding worker has ended.')));

  async function embed(texts: string[]): Promise<number[][]> {
    const { port1: answers, port2: reply } = new MessageChannel();
    worker.postMessage({ texts, reply }, [reply]);
    try {
      const [vectors] = await once(answers, 'message', { signal: ended.signal });
      return vectors as number[][];
    } catch (error) {
      throw ended.signal.reason ?? error;
    } finally {
      answers.close();
    }
  }

  return {
    // A long description takes this model up to a second, so small batches keep within the timeout.
    options: { model: 'all-MiniLM-L6-v2', batchSize: 8, embed },
    async [Symbol.asyncDispose]() {
      await worker.terminate();
    },
  };
}
