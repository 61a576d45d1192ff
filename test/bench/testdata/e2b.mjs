// Times the SDK's calls from inside this process, so that neither Node's start nor the pipe to it is counted.
import { Sandbox } from 'e2b'

let sandbox

async function timed(work) {
  const began = performance.now()
  const { stdout } = await work()
  return { stdout, milliseconds: performance.now() - began }
}

export default {
  create: (script) =>
    timed(async () => {
      sandbox = await Sandbox.create({ timeoutMs: 900_000 })
      return sandbox.commands.run(script)
    }),
  run: (script) => timed(() => sandbox.commands.run(script)),
}
