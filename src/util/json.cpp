#include "util/json.hpp"

#include "util/error.hpp"
#include "util/file.hpp"

namespace armdyno {
namespace {

// The parser copes with any depth, but copying or printing the result recurses.
bool nests_too_deeply(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth <= k_max_json_depth; ++i) {
    const char letter = text[i];
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      i += letter == '\\' ? 1 : 0;
    } else if (letter == '[' || letter == '{') {
      ++depth;
    } else if (letter == ']' || letter == '}') {
      --depth;
    }
  }
  return depth > k_max_json_depth;
}

} // namespace

Json parse_json(std::string_view text, std::string_view source) {
  if (nests_too_deeply(text)) {
    throw InputError(fmt::format("{} nests deeper than {} levels", source, k_max_json_depth),
                     "Check that it is the right file.");
  }
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view detail = error.what();
    throw InputError(fmt::format("{} is not valid JSON:{}", source, detail.substr(detail.find(']') + 1, 300)),
                     "Correct it and save it as UTF-8, or fetch it again if it was cut short.");
  }
}

Json read_json_file(const std::filesystem::path& path) {
  return parse_json(read_file(path), path.string());
}

std::string json_line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string json_document(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

} // namespace armdyno
