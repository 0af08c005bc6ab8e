// Usage: node tint.cjs FILE...
// Checks WGSL with Tint, whose analysis of uniformity is the standard's. Fails if any file is rejected.

const fs = require("node:fs");

/** @param {string[]} files @returns {Promise<number>} the number that are rejected */
async function check(files) {
  const { create } = await import(process.env.RINGFOLD_DAWN);
  // Dawn's null back end needs no driver. The device lives only as long as this object.
  globalThis.dawn = create(["backend=null"]);
  const adapter = await globalThis.dawn.requestAdapter();
  const device = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });
  let rejected = 0;
  for (const file of files) {
    device.pushErrorScope("validation");
    device.createShaderModule({ code: fs.readFileSync(file, "utf8") });
    const error = await device.popErrorScope();
    if (error) {
      rejected += 1;
      console.log(`${file} is rejected:\n${error.message}`);
    }
  }
  console.log(`Tint accepted ${files.length - rejected} of ${files.length} variants`);
  return rejected;
}

check(process.argv.slice(2)).then((rejected) => process.exit(rejected > 0 ? 1 : 0));
