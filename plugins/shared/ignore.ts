export const ignore = (): void => {};
