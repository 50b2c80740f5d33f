import type { Progress, ToolAnnotations } from '@modelcontextprotocol/sdk/types.js';
import { PatchbayError } from '../../contracts/errors.js';
import { isRecord, isString } from '../../support/json/json.js';
import { checkOptions, type Rules, rules } from '../../support/options/check.js';
import { isZod, type ToolSchema, type ZodSchema } from './schemas.js';

export interface McpToolOptions<Input extends ToolSchema = ToolSchema> {
  /** By default, the method's name. */
  readonly name?: string;
  readonly description: string;
  /** A Zod schema or a JSON schema, of an object. */
  readonly inputSchema: Input;
  readonly outputSchema?: ToolSchema;
  readonly annotations?: ToolAnnotations;
}

/** The second parameter of an `@McpTool()` method. */
export interface McpToolCall<Context = unknown> {
  /** `undefined` for the module's own manager, unless that has the option `tenant`. */
  readonly tenant: string | undefined;
  readonly context: Context;
  /** Aborts when the caller gives up, the call times out or the manager closes. */
  readonly signal: AbortSignal;
  /** Tells the caller, and restarts the call's timeout. */
  readonly onProgress: (progress: Progress) => void;
}

export interface ToolMetadata {
  readonly prototype: object;
  readonly method: string;
  readonly options: McpToolOptions;
}

/** A JSON schema has no type, so the method may declare any. */
type ArgumentsOf<Input> = Input extends ZodSchema<infer Parsed> ? Parsed : never;
type ToolDecorator<Args> = <Method extends (args: Args, call: McpToolCall<never>) => unknown>(
  prototype: object,
  method: string | symbol,
  // Optional, so that Nest's `applyDecorators` accepts the type.
  descriptor?: TypedPropertyDescriptor<Method>,
) => void;

const TOOLS_KEY = 'mcp-patchbay:tools';

const someText = rules.custom('text that is not empty', (value) => isString(value) && value.trim() !== '');
const schema = rules.custom(
  'a Zod schema such as z.object({}), or a JSON schema with "type": "object"',
  (value) => isZod(value) || (isRecord(value) && value.type === 'object' && !('~standard' in value)),
);
const TOOL_RULES: Rules<McpToolOptions> = {
  name: someText,
  description: rules.required(someText),
  inputSchema: rules.required(schema),
  outputSchema: schema,
  annotations: rules.nested({
    title: rules.text,
    readOnlyHint: rules.boolean,
    destructiveHint: rules.boolean,
    idempotentHint: rules.boolean,
    openWorldHint: rules.boolean,
  }),
};

/** Makes a provider's or controller's method a tool of the server `app`. */
export function McpTool<Input extends ToolSchema>(options: McpToolOptions<Input>): ToolDecorator<ArgumentsOf<Input>> {
  return (prototype, method, descriptor = Object.getOwnPropertyDescriptor(prototype, method)) => {
    const subject = `@McpTool on ${String(method)}`;
    if (typeof prototype === 'function' || !isString(method) || typeof descriptor?.value !== 'function') {
      throw new PatchbayError('INVALID_CONFIG', `${subject} needs a method that has a name and is not static.`);
    }
    checkOptions(subject, options, TOOL_RULES);
    // The metadata goes on the prototype, since another decorator may replace the method's function.
    const others = toolsOn(prototype).filter((tool) => tool.method !== method || tool.prototype === prototype);
    Reflect.defineMetadata(TOOLS_KEY, [...others, { prototype, method, options }], prototype);
  };
}

/** The tools of an instance or a prototype. They include the inherited ones whose methods are not decorated again. */
export function toolsOn(target: unknown): readonly ToolMetadata[] {
  return (isRecord(target) && Reflect.getMetadata(TOOLS_KEY, target)) || [];
}
