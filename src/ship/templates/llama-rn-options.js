// llama.rn options and a warm start for model.gguf, written by armdyno.
//
//   import { Platform } from 'react-native'
//   import files from 'react-native-fs'
//   import { BuildInfo, initLlama } from 'llama.rn'
//   import { optionsFor, requestFor, startWarm } from './llama-rn-options'
//
//   const params = { model: path, ...optionsFor(Platform.constants.Model) }
//   const context = await initLlama(params)
//   await startWarm(context, { params, build: BuildInfo, files, folder: files.CachesDirectoryPath })
//   const { text, tool_calls } = await context.completion({
//     ...requestFor([{ role: 'user', content: question }]),
//     n_predict: 256,
//   })

export const model = { name: @MODEL@, sha256: @SHA256@, bytes: @BYTES@ }

// The least memory first. `ignored` lists tuned settings that llama.rn cannot take: with any, expect another speed.
export const measured = [
@PROFILES@]

const cautious = @CAUTIOUS@

// JavaScript cannot see the cores, so a phone is known by its model. Others get the leanest options on two threads.
export function optionsFor(phoneModel) {
  const match = measured.find((phone) => phone.model === phoneModel)
  return match ? { ...match.options } : { ...cautious, n_threads: 2 }
}

// What all of the app's requests start with: leading messages, tools and so on.
export const prefix = JSON.parse(@PREFIX@)

// completion()'s parameters for a conversation that follows the prefix.
export function requestFor(messages, start = prefix) {
  return { ...start, jinja: true, messages: [...start.messages, ...messages] }
}

// Hybrid and sliding-window models cannot rewind, so the state must end with the last token that all prompts share.
async function sharedText(context, start) {
  const tokensOf = async (text) => (await context.tokenize(text)).tokens
  const prompts = []
  for (const content of ['A', '0']) {
    const request = requestFor([{ role: 'user', content }], start)
    const { prompt } = await context.getFormattedChat(request.messages, request.chat_template, request)
    prompts.push({ letters: [...prompt], tokens: await tokensOf(prompt) })
  }
  const [{ letters }, other] = prompts
  for (let end = letters.findIndex((letter, at) => letter !== other.letters[at]); end > 0; end--) {
    const text = letters.slice(0, end).join('')
    const tokens = await tokensOf(text)
    if (prompts.every((prompt) => tokens.every((token, at) => token === prompt.tokens[at]))) return text
  }
  return ''
}

// Call it once, right after initLlama. It reads the prefix on the first launch, and restores that state afterwards if
// it is whole and was made by this model, parameters, llama.cpp and prefix.
//   params  what initLlama was given
//   build   llama.rn's BuildInfo
//   files   react-native-fs, or any object with its stat, hash, readFile and writeFile
//   folder  one that only the app can read
//   start   in place of `prefix`, if the app's has changed; give it to requestFor too
// Resolves to 'restored', 'saved', 'unsaved' if the files cannot be written, or 'none' if there is no prefix.
export async function startWarm(context, { params, build, files, folder, start = prefix }) {
  if (!params || !build || !files || !folder) throw new TypeError('startWarm needs params, build, files and folder')
  const text = start.messages.length || start.tools?.length ? await sharedText(context, start) : ''
  if (!text) return 'none'

  const state = `${folder}/armdyno-prefix.state`
  const record = `${folder}/armdyno-prefix.json`
  // llama.rn does not check whose weights made a state. The text counts, as a template may put the date in it.
  const describe = async () => {
    const weights = []
    for (const path of [params.model, params.lora, ...(params.lora_list ?? []).map((lora) => lora.path)]) {
      if (!path) continue
      const { size, mtime } = await files.stat(path.replace(/^file:\/\//, ''))
      weights.push([size, mtime])
    }
    return JSON.stringify([model.sha256, weights, params, build, text, await files.hash(state, 'sha256')])
  }
  try {
    if ((await files.readFile(record, 'utf8')) === (await describe())) {
      await context.loadSession(state)
      return 'restored'
    }
  } catch {
    // There is no state yet, or it cannot be loaded.
  }
  await context.clearCache()
  await context.completion({ prompt: text, n_predict: 0 })
  try {
    await context.saveSession(state)
    await files.writeFile(record, await describe(), 'utf8')
    return 'saved'
  } catch {
    return 'unsaved'
  }
}
