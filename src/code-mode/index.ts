export { CodeMode, type CodeModeOptions } from './code-mode.js';
export { type ProgramCall, ProgramError, type ProgramResult } from './program-result.js';
