// llama.rn options for model.gguf, written by armdyno.
//
//   import { Platform } from 'react-native'
//   import { initLlama } from 'llama.rn'
//   import { optionsFor } from './llama-rn-options'
//
//   const context = await initLlama({ model: path, ...optionsFor(Platform.constants.Model) })

export const model = { name: @MODEL@, sha256: @SHA256@, bytes: @BYTES@ }

// The least memory first. `ignored` lists tuned settings that llama.rn cannot take: with any, expect another speed.
export const measured = [
@PROFILES@]

// JavaScript cannot see the cores, so a phone is known by its model. Others get the leanest options on two threads.
export function optionsFor(phoneModel) {
  const match = measured.find((phone) => phone.model === phoneModel)
  return match ? { ...match.options } : { ...measured[0].options, n_threads: 2 }
}
