// Prints "<passed> <failed>" for a JUnit report of `deno test`. Skipped tests count as neither.

const report = await Deno.readTextFile(Deno.args[0]).catch(() => "");
const count = (pattern) => report.match(pattern)?.length ?? 0;
const failed = count(/<(failure|error)\b/g);
console.log(`${count(/<testcase\b/g) - count(/<skipped\b/g) - failed} ${failed}`);
