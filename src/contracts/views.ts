/** The HTML page with which an MCP App shows a tool's result, and the policy under which to render it. */
export interface ToolView {
  /** The only server that the view may call: see `callFromView`. */
  readonly server: string;
  readonly uri: string;
  readonly mimeType: string | undefined;
  /** Untrusted: render it only in a sandboxed frame. */
  readonly html: string;
  /** The origins that the view may use. An empty list allows none. */
  readonly csp: Readonly<
    Record<'connectDomains' | 'resourceDomains' | 'frameDomains' | 'baseUriDomains', readonly string[]>
  >;
  /** The browser permissions that it asks for, such as `camera`. */
  readonly permissions: Readonly<Record<string, unknown>>;
  readonly domain?: string;
  readonly prefersBorder?: boolean;
}
