// The end of docs/tutorial-agent.md. It kills the sandbox, which also erases its files.
import { readFile } from 'node:fs/promises'
import { Sandbox } from 'e2b'

console.log('Killed:', await Sandbox.kill(await readFile('sandbox-id', 'utf8')))
