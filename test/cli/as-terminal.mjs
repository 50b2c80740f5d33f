// Preloaded, it makes the command take its pipes for a terminal that is 60 columns wide.

for (const stream of [process.stdout, process.stderr]) Object.assign(stream, { isTTY: true, columns: 60 });
