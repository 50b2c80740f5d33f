export interface NamingRequest {
  readonly server: string;
  /** The server's own name for the tool or prompt. */
  readonly name: string;
  /** Whether another server holds that name. */
  readonly taken: boolean;
}

/** Proposes an exposed name. The registry then makes it safe and unique. */
export type NamingFunction = (request: NamingRequest) => string;

export type Naming = 'first-wins' | 'qualified' | NamingFunction;
