import type { CallToolResult } from '@modelcontextprotocol/sdk/types.js';
import type { CallOptions } from './calls.js';

type InputOf<Tool> = Tool extends { input: infer Input } ? Input : never;

/** If the tool's name is a union, the arguments must suit every tool in it. */
type InputOfAll<Tool> = (Tool extends unknown ? (input: InputOf<Tool>) => void : never) extends (
  input: infer Input,
) => void
  ? Input
  : never;

/** Not `Omit`, which would lose the named members of a type with an index signature. */
type ResultBase = {
  [Key in keyof CallToolResult as string extends Key
    ? never
    : Exclude<Key, 'isError' | 'structuredContent'>]: CallToolResult[Key];
};

/** A tool with an output schema has `structuredContent`, unless it reports an error. */
export type TypedResult<Tool> = Tool extends { output: infer Output }
  ? ResultBase &
      (
        | { isError?: false; structuredContent: Output }
        // An error's data is not checked against the schema, so its type is not promised.
        | { isError: true; structuredContent?: undefined }
      )
  : CallToolResult;

/** A manager's tools under the types that `patchbay types` prints: `{ [exposedName]: { input, output? } }`. */
export interface TypedTools<Tools> {
  /** `executeTool`, with its name and arguments checked at compile time. */
  call<Name extends keyof Tools & string>(
    name: Name,
    ...rest: Record<never, never> extends InputOfAll<Tools[Name]>
      ? [args?: InputOfAll<Tools[Name]>, options?: CallOptions]
      : [args: InputOfAll<Tools[Name]>, options?: CallOptions]
  ): Promise<TypedResult<Tools[Name]>>;
}
