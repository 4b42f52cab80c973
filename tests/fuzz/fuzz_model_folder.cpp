// The input is the text of several files of a model, with a form feed between them.

#include "model/convert/architecture.hpp"
#include "model/convert/stop_tokens.hpp"
#include "model/convert/vocabulary.hpp"
#include "util/error.hpp"
#include "util/text.hpp"

#include <ggml-cpp.h>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { // NOLINT(readability-identifier-naming)
  using namespace armdyno;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  try {
    static const TemporaryDirectory directory;
    ModelFolder folder{.path = directory.path()};
    const FileNames names{"config.json",
                          "tokenizer.json",
                          "tokenizer_config.json",
                          "added_tokens.json",
                          "model.safetensors.index.json",
                          "chat_template.jinja",
                          "tokenizer.model"};
    const auto texts = split(bytes, '\f');
    for (size_t index = 0; index < std::min(names.size(), texts.size()); ++index) {
      if (!texts[index].empty()) {
        write_file(folder.path / names[index], texts[index]);
        folder.files.insert(names[index]);
      }
    }
    const gguf_context_ptr metadata(gguf_init_empty());
    const JsonSection config = read_config(folder);
    const Architecture model = parse_architecture(config);
    write_architecture(model, metadata.get());
    frequency_divisors(model.rope, model.head_size);
    write_vocabulary(read_vocabulary(folder, config, std::min(model.vocabulary, 64)), metadata.get());
    write_stop_tokens(read_stop_tokens(config, {}), metadata.get());
    weight_files(folder);
  } catch (const Error&) { // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
