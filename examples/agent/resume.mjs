// An agent's second turn in docs/tutorial-agent.md. It resumes the sandbox that start.mjs paused, and fixes the bug.
import { readFile } from 'node:fs/promises'
import { Sandbox } from 'e2b'

const sandbox = await Sandbox.connect(await readFile('sandbox-id', 'utf8'))
console.log('clock.py exists:', await sandbox.files.exists('clock.py'))
console.log('/tmp/scratch exists:', await sandbox.files.exists('/tmp/scratch'))

const source = await sandbox.files.read('clock.py')
await sandbox.files.write('clock.py', source.replace('* 6\n', '* 60\n'))
const check = await sandbox.commands.run('python3 -B check.py')
console.log('The check says', check.stdout.trim())
