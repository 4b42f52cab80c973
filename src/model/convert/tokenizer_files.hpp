#pragma once

#include "model/convert/vocabulary.hpp"

namespace armdyno {

// These read the learned tokens, and how text is cut into them. The result has `size` tokens, of which those
// that the file does not define have the type UNDEFINED. Added tokens and roles are left to the caller.
Vocabulary parse_tokenizer_json(const JsonSection& file, int size);
Vocabulary parse_sentencepiece(std::string_view bytes, const std::string& source, int size);

// A normalizer, pre-tokenizer or post-processor of tokenizer.json as a flat list, whether or not it is a Sequence.
std::vector<JsonSection> pipeline_steps(const JsonSection& stage);

} // namespace armdyno
