/** The CPU time that `work` takes, in microseconds. It includes garbage collection and compilation on other threads. */
export async function cpuOf(work) {
  const before = process.cpuUsage();
  await work();
  const { user, system } = process.cpuUsage(before);
  return user + system;
}

/** The least CPU time of several tries. Noise only adds time, so give more tries to the side that must be small. */
export async function leastCpuOf(work, tries) {
  let least = Infinity;
  for (let count = 0; count < tries; count++) least = Math.min(least, await cpuOf(work));
  return least;
}
