import { Worker, type WorkerOptions } from 'node:worker_threads';

/** Runs the module `name`, from the folder of the module URL `base`, in a worker thread. */
export function startThread(name: string, base: string, given: WorkerOptions): Worker {
  // The host's flags, such as --input-type, may not suit the thread.
  const options = { ...given, execArgv: [] };
  return new Worker(base.endsWith('.ts') ? sourceLoader(name, base) : new URL(`./${name}.js`, base), options);
}

/** When the package runs from its source, the thread needs a TypeScript loader of its own. */
function sourceLoader(name: string, base: string): URL {
  const [api, file, parent] = [import.meta.resolve('tsx/esm/api'), `./${name}.ts`, base].map((url) =>
    JSON.stringify(url),
  );
  const script = `import { tsImport } from ${api}; await tsImport(${file}, ${parent});`;
  return new URL(`data:text/javascript,${encodeURIComponent(script)}`);
}
