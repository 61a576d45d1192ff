// A process that holds a word in its memory while Pilotlight is replaced or broken, and commands beside it.
import assert from 'node:assert/strict'
import { Sandbox } from 'e2b'

// A step must end by itself, since the run kills a program whose step takes too long.
const impatient = { requestTimeoutMs: 10_000, timeoutMs: 10_000 }

let sandbox, pid
let notesSent = 0
const notesWritten = []

export default {
  async begin() {
    sandbox = await Sandbox.create({ timeoutMs: 900_000, requestTimeoutMs: 180_000 })
    const script = 'read before; read after; echo $before $after'
    const process = await sandbox.commands.run(script, { background: true, stdin: true, timeoutMs: 0 })
    await process.sendStdin('still\n')
    pid = process.pid
  },

  async writeNote() {
    const note = `note-${notesSent++}`
    await sandbox.commands.run(`echo ${note} > ${note}`, impatient)
    notesWritten.push(note)
  },

  async finish() {
    const process = await sandbox.commands.connect(pid)
    await process.sendStdin('running\n')
    assert.equal((await process.wait()).stdout, 'still running\n')

    // After a pause the notes come from S3, into another pod.
    await sandbox.pause()
    sandbox = await Sandbox.connect(sandbox.sandboxId, { requestTimeoutMs: 180_000 })
    for (const note of notesWritten) {
      assert.equal(await sandbox.files.read(note), `${note}\n`)
    }
    await sandbox.kill()
  },
}
