import { linux } from './linux.js';
import { macos } from './macos.js';
import type { Platform } from './platform.js';
import { windows } from './windows.js';

const PLATFORMS: Partial<Record<NodeJS.Platform, Platform>> = { linux, darwin: macos, win32: windows };

/** The system that this process runs on. Another Unix has Linux's folders, and like macOS has no `/proc` to rely on. */
export const platform: Platform = PLATFORMS[process.platform] ?? { ...macos, hostFolders: linux.hostFolders };
