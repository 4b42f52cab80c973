#include "model/source/stand_ins.hpp"

#include "util/error.hpp"
#include "util/text.hpp"

namespace armdyno {

void refuse_stand_in(std::string_view bytes, const std::string& source) {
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
