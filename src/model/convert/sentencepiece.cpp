#include "model/convert/tokenizer_files.hpp"
#include "model/source/stand_ins.hpp"
#include "util/error.hpp"

#include <sentencepiece_processor.h>

namespace armdyno {
namespace {

llama_token_type type_of(const sentencepiece::SentencePieceProcessor& model, int id) {
  if (model.IsUnknown(id)) {
    return LLAMA_TOKEN_TYPE_UNKNOWN;
  }
  if (model.IsControl(id)) {
    return LLAMA_TOKEN_TYPE_CONTROL;
  }
  if (model.IsUnused(id)) {
    return LLAMA_TOKEN_TYPE_UNUSED;
  }
  return model.IsByte(id) ? LLAMA_TOKEN_TYPE_BYTE : LLAMA_TOKEN_TYPE_NORMAL;
}

} // namespace

Vocabulary parse_sentencepiece(std::string_view bytes, const std::string& source, int size) {
  refuse_stand_in(bytes, source);
  sentencepiece::SentencePieceProcessor model;
  if (!model.LoadFromSerializedProto(bytes).ok()) {
    throw InputError(source + " is cut short, damaged or not a SentencePiece model",
                     "Download or copy the file again.");
  }
  Vocabulary vocabulary;
  vocabulary.tokens.resize(size);
  for (int id = 0; id < std::min(size, model.GetPieceSize()); ++id) {
    vocabulary.tokens[id] = {model.IdToPiece(id), type_of(model, id), model.GetScore(id)};
  }
  const auto probe = model.EncodeAsPieces("a");
  vocabulary.adds_space = !probe.empty() && probe[0].starts_with("▁");
  return vocabulary;
}

} // namespace armdyno
