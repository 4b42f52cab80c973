#include "model/source/stand_ins.hpp"

#include "util/error.hpp"
#include "util/text.hpp"

#include <cstdint>

namespace armdyno {

void refuse_piece(const std::string& path) {
  const size_t extension = path.rfind(".gguf");
  if (extension == std::string::npos) {
    return;
  }
  const std::string whole = path.substr(0, extension) + ".gguf";
  const std::string ending = path.substr(whole.size());
  std::vector<std::string> pieces;
  if (const size_t of = ending.find("of"); ending.starts_with(".part") && of != std::string::npos) {
    const int count = parse_number<uint8_t>(ending.substr(of + 2)).value_or(0);
    const size_t digits = of - std::string_view(".part").size();
    for (int piece = 1; piece <= count; ++piece) {
      pieces.push_back(shell_quote(fmt::format("{}.part{:0{}}{}", whole, piece, digits, ending.substr(of))));
    }
  }
  for (const char* lettered : {"-split-", ".part-"}) {
    if (ending.starts_with(lettered) && !ending.contains("/")) {
      pieces = {shell_quote(whole + lettered) + "*"};
    }
  }
  if (!pieces.empty()) {
    throw InputError(path + " is one piece of a file that was cut by bytes",
                     fmt::format("Join the parts: cat {} > {}", join(pieces, " "), shell_quote(whole)));
  }
}

void refuse_stand_in(std::string_view bytes, const std::string& source) {
  refuse_piece(source);
  if (bytes.empty()) {
    throw InputError(source + " is empty", "Download or copy the file again.");
  }
  const std::string start = lowercase(trim(bytes.substr(0, 64)));
  if (start.starts_with("version https://git-lfs")) {
    throw InputError(source + " is a Git LFS pointer, not the file itself",
                     "Run `git lfs pull` in its folder, or give armdyno the model's hub id.");
  }
  if (start.starts_with("<!doctype html") || start.starts_with("<html")) {
    throw InputError(source + " is a web page, not the file itself",
                     "Download it from its /resolve/ address, or give armdyno the model's hub id.");
  }
}

} // namespace armdyno
