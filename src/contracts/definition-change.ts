/** One field of a tool's definition that differs from what was approved. A missing side is `undefined`. */
export interface DefinitionChange {
  /** Such as `description` or `inputSchema.properties.path.type`. */
  readonly path: string;
  readonly before: unknown;
  readonly after: unknown;
}
