import { readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import * as release from '@jitl/quickjs-wasmfile-release-sync';
import {
  newQuickJSWASMModuleFromVariant,
  newVariant,
  type QuickJSContext,
  type QuickJSSyncVariant,
} from 'quickjs-emscripten-core';

/** Node has this global, but only the DOM's types declare it. */
declare const WebAssembly: {
  compile(bytes: Uint8Array): Promise<object>;
  Memory: new (pages: { initial: number; maximum: number }) => { grow(pages: number): number };
};

const PAGE_BYTES = 65_536;
/** The engine's own data and stack, which lie in the same memory as the program's values. */
const ENGINE_BYTES = 6 * 2 ** 20;
const MIN_PAGES = 256;
const STACK_BYTES = 2 ** 20;

// The package's types describe its CommonJS build, whose default export lies one level deeper.
const variant = release.default as unknown as QuickJSSyncVariant;
const wasmPath = createRequire(import.meta.url).resolve('@jitl/quickjs-wasmfile-release-sync/wasm');
const wasmModule = await WebAssembly.compile(await readFile(wasmPath));

/**
 * A new QuickJS instance for one program. It needs no disposing, since its memory is collected with it.
 *
 * QuickJS's own memory limit miscounts in WebAssembly, so the memory has a fixed size instead. The system commits only
 * the pages that are used, and an attempt to grow means that the memory is full.
 */
export async function createEngine(memoryBytes: number, onOutOfMemory: () => void): Promise<QuickJSContext> {
  const pages = Math.max(MIN_PAGES, Math.ceil((memoryBytes + ENGINE_BYTES) / PAGE_BYTES));
  const wasmMemory = new WebAssembly.Memory({ initial: pages, maximum: pages });
  wasmMemory.grow = () => {
    onOutOfMemory();
    throw new RangeError('The memory is full.');
  };
  const quickJs = await newQuickJSWASMModuleFromVariant(newVariant(variant, { wasmModule, wasmMemory }));
  return quickJs.newRuntime({ maxStackSizeBytes: STACK_BYTES }).newContext();
}
