// A process that holds a word in its memory while every manager is replaced.
import assert from 'node:assert/strict'
import { Sandbox } from 'e2b'

let sandbox, pid

export default {
  async begin() {
    sandbox = await Sandbox.create({ timeoutMs: 900_000, requestTimeoutMs: 180_000 })
    const script = 'read before; read after; echo $before $after'
    const process = await sandbox.commands.run(script, { background: true, stdin: true, timeoutMs: 0 })
    await process.sendStdin('still\n')
    pid = process.pid
  },

  async finish() {
    const process = await sandbox.commands.connect(pid)
    await process.sendStdin('running\n')
    assert.equal((await process.wait()).stdout, 'still running\n')
    await sandbox.kill()
  },
}
