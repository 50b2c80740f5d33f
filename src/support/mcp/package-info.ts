/** How the package introduces itself to servers. A test keeps it in step with package.json. */
export const PACKAGE_INFO = { name: 'mcp-patchbay', version: '0.10.0' } as const;
