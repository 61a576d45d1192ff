// An agent's first turn in docs/tutorial-agent.md. It finds a bug, pauses its sandbox, and notes the sandbox's id.
import { writeFile } from 'node:fs/promises'
import { CommandExitError, Sandbox } from 'e2b'

const sandbox = await Sandbox.create({ lifecycle: { onTimeout: 'pause' } })
await writeFile('sandbox-id', sandbox.sandboxId)

await sandbox.files.write('clock.py', 'def seconds(minutes):\n    return minutes * 6\n')
await sandbox.files.write('check.py', 'from clock import seconds\nassert seconds(2) == 120, seconds(2)\nprint("OK")\n')
await sandbox.files.write('/tmp/scratch', 'This file is outside /home/user.')

try {
  await sandbox.commands.run('python3 -B check.py')
} catch (error) {
  if (!(error instanceof CommandExitError)) throw error
  console.log(`The check exits with ${error.exitCode}:`, error.stderr.trim().split('\n').at(-1))
}

await sandbox.pause()
console.log('Paused', sandbox.sandboxId)
