// node llama_rn_mock.mjs MODULE FOLDER: runs a run's llama-rn-options.js against a stand-in for llama.rn's context,
// with react-native-fs's calls on real files.
import assert from 'node:assert/strict'
import { createHash } from 'node:crypto'
import fs from 'node:fs/promises'
import { pathToFileURL } from 'node:url'

const [, , module, folder] = process.argv
const { optionsFor, prefix, requestFor, startWarm } = await import(pathToFileURL(module))

const files = {
  stat: fs.stat,
  readFile: fs.readFile,
  writeFile: fs.writeFile,
  hash: async (path, kind) => createHash(kind).update(await fs.readFile(path)).digest('hex'),
}

// As in many vocabularies, a space belongs to the word after it.
const tokensOf = (text) => text.match(/ ?[^ ]+| /g) ?? []

class Context {
  held = []
  computed = 0
  today = 'Monday'

  async getFormattedChat(messages, template, { tools }) {
    const turns = messages.map(({ role, content }) => `${role}: ${content} end `)
    return { prompt: `${this.today} ${JSON.stringify(tools)} ${turns.join('')}assistant:` }
  }
  async tokenize(text) {
    return { tokens: tokensOf(text) }
  }
  // As a hybrid model, which cannot rewind.
  async completion(params) {
    const tokens = tokensOf(params.prompt ?? (await this.getFormattedChat(params.messages, null, params)).prompt)
    const reused = this.held.every((token, at) => token === tokens[at]) ? this.held.length : 0
    this.computed += tokens.length - reused
    this.held = params.n_predict === 0 ? tokens : [...tokens, 'reply']
  }
  async clearCache() {
    this.held = []
  }
  async saveSession(path) {
    await fs.writeFile(path, JSON.stringify(this.held))
  }
  async loadSession(path) {
    this.held = JSON.parse(await fs.readFile(path, 'utf8'))
  }
}

const weights = `${folder}/weights.gguf`
await fs.writeFile(weights, 'weights')
const usual = { params: { model: `file://${weights}`, ...optionsFor('') }, build: { commit: 'a' }, files, folder }
const launch = (changes, context) => startWarm(Object.assign(new Context(), context), { ...usual, ...changes })

assert.equal(await launch(), 'saved')
const context = new Context()
assert.equal(await startWarm(context, usual), 'restored')
await context.completion({ ...requestFor([{ role: 'user', content: 'Why?' }]), n_predict: 9 })
assert.equal(context.computed, tokensOf(' Why? end assistant:').length)

const refuse = () => Promise.reject(new Error('refused'))
for (const [what, change] of Object.entries({
  settings: () => launch({ params: { ...usual.params, cache_type_k: 'q4_0' } }),
  build: () => launch({ build: { commit: 'b' } }),
  prefix: () => launch({ start: { messages: [{ role: 'system', content: 'Other.' }] } }),
  date: () => launch({}, { today: 'Tuesday' }),
  weights: () => fs.appendFile(weights, '!').then(() => launch()),
  damage: () => fs.writeFile(`${folder}/armdyno-prefix.state`, '["other"]').then(() => launch()),
  loading: () => launch({}, { loadSession: refuse }),
})) {
  await launch()
  assert.equal(await launch(), 'restored', what)
  assert.equal(await change(), 'saved', what)
}
assert.equal(await launch({ folder: `${folder}/missing` }), 'unsaved')
assert.equal(await launch({ start: { messages: [] } }), 'none')
await assert.rejects(launch({ build: undefined }), TypeError)
process.stdout.write(JSON.stringify(prefix))
